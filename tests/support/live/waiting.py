"""Waiting on conditions instead of sleeping."""

import math
import os
import pprint
import time


def _read_timeout_factor() -> float:
    text = os.environ.get("STOWAGE_TIMEOUT_FACTOR") or "1"
    try:
        if 1 <= (factor := float(text)) < math.inf:
            return factor
    except ValueError:
        pass
    raise ValueError(f"STOWAGE_TIMEOUT_FACTOR must be a number of at least 1, not {text!r}")


TIMEOUT_FACTOR = _read_timeout_factor()


def scaled(seconds: float) -> int:
    """A time-out, lengthened by STOWAGE_TIMEOUT_FACTOR for a slow machine."""
    return math.ceil(seconds * TIMEOUT_FACTOR)


def wait_for(probe, what, timeout=60):
    """Calls `probe` until it returns something truthy, and returns that.

    A failed `assert` or a missing key or index inside it means "not yet". The time-out shows the last outcome.
    """
    __tracebackhide__ = True
    timeout *= TIMEOUT_FACTOR
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        try:
            if last := probe():
                return last
        except (AssertionError, LookupError) as error:
            last = error
        if time.monotonic() > deadline:
            shown = f"{type(last).__name__}: {last}" if isinstance(last, Exception) else pprint.pformat(last)
            raise AssertionError(f"waited {timeout:g} s for {what}; last saw {shown[:4000]}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3 * TIMEOUT_FACTOR)


def wait_until_equal(probe, expected, what, timeout=60):
    """Like `wait_for(lambda: probe() == expected)`, but a time-out shows the value and not just False."""
    __tracebackhide__ = True

    def matches():
        if (value := probe()) != expected:
            raise AssertionError(f"{value!r}, not {expected!r}")
        return True

    wait_for(matches, what, timeout)


def holds(probe, what, seconds=2):
    """Fails as soon as `probe` returns something falsy: for what must not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe(), f"no longer true: {what}"
        time.sleep(0.1)
