"""Checks a Service or a route that no API server has seen, as far as a deploy reads it."""

from pydantic import ValidationError

from stowage.api.names import Json
from stowage.model.traffic.transitions import check_service_spec
from stowage.operations.deploying.route_rules import rules_of


def problem_in(manifest: Json) -> str:
    """Say why the manifest cannot be read. Return "" if it can."""
    for key in ("labels", "annotations"):
        if not isinstance(manifest["metadata"].get(key) or {}, dict):
            return f"metadata.{key} must be a mapping"
    try:
        if manifest["kind"] == "Service":
            check_service_spec(manifest["spec"])
        elif not all(isinstance(each.backend.service, str) for each in set(rules_of([manifest]))):
            return "the name of a backend must be text"
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, ('spec', *first['loc'])))}: {first['msg']}"
    except KeyError as error:
        return f"the field {error} is missing"
    except (TypeError, AttributeError) as error:
        return f"a field is malformed ({error})"
    return ""
