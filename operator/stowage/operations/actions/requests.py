"""The changes that can be asked for."""

from typing import Any, Literal, get_args

from stowage.api.base import Count, Duration, Model, Text, validate
from stowage.operations.errors import InvalidInput


class Steer(Model):
    action: Literal["promote", "approve", "pause", "resume", "fail", "retry"]
    workload: Text
    deployment: Text  # The one that the user is looking at.


class Revert(Model):
    action: Literal["revert"]
    workload: Text
    version: int


class Scale(Model):
    action: Literal["scale"]
    workload: Text
    count: Count
    group: Text | None = None


class StopOrStart(Model):
    action: Literal["stop", "start"]
    workload: Text


class Drain(Model):
    action: Literal["drain"]
    node: Text
    deadline: Duration | None = None
    ignore_system: bool = False


class Undrain(Model):
    action: Literal["undrain"]
    node: Text


WorkloadRequest = Steer | Revert | Scale | StopOrStart
NodeRequest = Drain | Undrain
Request = WorkloadRequest | NodeRequest

_MODELS = {action: model for model in get_args(Request) for action in get_args(model.__annotations__["action"])}


def read_request(document: Any) -> Request:
    action = document.get("action") if isinstance(document, dict) else None
    if not isinstance(action, str) or action not in _MODELS:
        raise InvalidInput(f"action must be one of {', '.join(_MODELS)}")
    request: Request = validate(_MODELS[action], document, root="")
    return request
