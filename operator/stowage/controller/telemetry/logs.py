"""Structured logs: one line per decision, with its facts as fields."""

import logging
import sys
from datetime import UTC, datetime

import orjson

from stowage.model.workloads.workload import Workload

_decisions = logging.getLogger("stowage.decisions")


def decision(message: str, workload: Workload, **facts: object) -> None:
    subject = {"kind": workload.kind, "namespace": workload.namespace, "workload": workload.name}
    _decisions.info(message, extra={"facts": subject | facts})


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        facts: dict[str, object] = {"message": record.getMessage(), **getattr(record, "facts", {})}
        if record.exc_info:
            facts["error"] = self.formatException(record.exc_info)
        if self._as_json:
            return orjson.dumps({"time": time, "level": record.levelname.lower(), **facts}, default=str).decode()
        pairs = (f"{key}={orjson.dumps(value, default=str).decode()}" for key, value in facts.items())
        return " ".join((time, record.levelname, *pairs))


def _is_not_kopfs_last_watch(record: logging.LogRecord) -> bool:
    """Drop asyncio's error about a watch that Kopf leaves open when it stops. The process is ending by then."""
    return "closing of asynchronous generator <async_generator object infinite_watch" not in record.getMessage()


def configure(level: str, log_format: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("asyncio").addFilter(_is_not_kopfs_last_watch)
    logging.getLogger("stowage").setLevel(level.upper())
