"""Plants faults in the Python processes that a test starts, and proves that each one ran."""

import os
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

_SITECUSTOMIZE = """
import pathlib, pkgutil

def plant(target, source, when, marker):
    holder, _, name = target.rpartition(".")
    holder, scope, condition = pkgutil.resolve_name(holder), {}, compile(when, target, "eval")
    original = getattr(holder, name)
    exec(source, scope)

    def replacement(*args, **kwargs):
        if not eval(condition, {"args": args, "kwargs": kwargs}):
            return original(*args, **kwargs)
        pathlib.Path(marker).touch()
        return scope["fault"](original, *args, **kwargs)

    setattr(holder, name, replacement)
"""


class Injection(NamedTuple):
    """Replaces a function or a method, which `target` names in full: "package.module.Class.method".

    `source` defines `fault(original, *args, **kwargs)`. It takes each call for which the expression `when` is true
    of `args` and `kwargs`.
    """

    target: str
    source: str
    when: str = "True"


@contextmanager
def injected(*injections: Injection) -> Iterator[None]:
    """Processes that start within the block have the faults. The test fails unless each has run by its end."""
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        markers = {injection: Path(folder, f"ran-{number}") for number, injection in enumerate(injections)}
        script = _SITECUSTOMIZE
        for injection, marker in markers.items():
            # Python reports an error in sitecustomize and carries on, so the name is looked up here too.
            try:
                pkgutil.resolve_name(injection.target)
            except (ImportError, AttributeError) as error:
                pytest.fail(f"cannot inject a fault into {injection.target}: {error}")
            script += f"\nplant(*{(*injection, str(marker))!r})"
        Path(folder, "sitecustomize.py").write_text(script)
        patch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
        yield
        if missed := [injection.target for injection, marker in markers.items() if not marker.exists()]:
            pytest.fail(f"the fault injected into {', '.join(missed)} never ran")
