"""Parses and formats Go's durations and Kubernetes' quantities."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

DURATION_PATTERN = r"^(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$"
_DURATION_PART = re.compile(r"([0-9.]+)(ns|us|µs|ms|s|m|h)")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_LONGEST = 10 * 365 * 86400

_QUANTITY = re.compile(r"\+?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:([eE][-+]?[0-9]{1,10})|([KMGTPE]i|[numkMGTPE]))?")
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", start=-3)}
_LARGEST = 2**53  # Sums over a node's pods must stay within 64 bits.


def pod_count(amount: int | str, pods: int) -> int:
    """Convert a count or a percentage to a number of pods, rounding up as Kubernetes does."""
    return amount if isinstance(amount, int) else math.ceil(int(amount.removesuffix("%")) * pods / 100)


def parse_duration(text: str) -> float:
    """Return a duration such as 1h30m in seconds."""
    if not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError(f"{text!r} is not a duration such as 90s or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f"{text} is longer than the limit of ten years")
    return float(seconds)


def format_duration(seconds: float) -> str:
    if seconds != int(seconds):
        return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"
    hours, rest = divmod(int(seconds), 3600)
    parts = zip((hours, *divmod(rest, 60)), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"


@lru_cache(maxsize=4096)
def _parse_quantity(text: str, scale: int) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a quantity such as 500m or 2Gi")
    number, exponent, suffix = match.groups()
    amount = Decimal(number + (exponent or ""))
    if amount:  # The API server accepts 1e999 in anyone's pod, and working that out would take long.
        amount = min(max(amount, Decimal("1e-40")), Decimal("1e40"))
    factor = _BINARY.get(suffix) or _DECIMAL.get(suffix, 1)
    return min(math.ceil(Fraction(amount) * factor * scale), _LARGEST)


def parse_quantity(resource: str, quantity: object) -> int:
    """Return millicores for CPU and whole units for other resources, rounded up as Kubernetes does."""
    return _parse_quantity(str(quantity), 1000 if _is_cpu(resource) else 1)


def format_quantity(resource: str, amount: int) -> str:
    if _is_cpu(resource):
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if not any(word in resource for word in ("memory", "storage", "hugepages")) or amount < 1024:
        return str(amount)
    for suffix in ("Ti", "Gi"):
        if amount % _BINARY[suffix] == 0:
            return f"{amount // _BINARY[suffix]}{suffix}"
    suffix = "Mi" if amount >= _BINARY["Mi"] else "Ki"
    return f"{-(-amount // _BINARY[suffix])}{suffix}"


def _is_cpu(resource: str) -> bool:
    return resource in ("cpu", "requests.cpu", "limits.cpu")
