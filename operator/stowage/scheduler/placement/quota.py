"""What a namespace's ResourceQuotas still allow, as one plan uses them up."""

from collections.abc import Iterable

from stowage.api.units import format_quantity
from stowage.model.limits import Quota
from stowage.model.pod import Pod
from stowage.model.shape import Shape

Charges = dict[tuple[str, str], int]  # By quota and key.


class QuotaLeft:
    def __init__(self, quotas: list[Quota]) -> None:
        self._quotas = quotas
        self._left = {(q.name, key): hard - q.used.get(key, 0) for q in quotas for key, hard in q.hard.items()}
        self._latest: tuple[Shape | None, Charges] = None, {}

    def applies_to(self, shape: Shape) -> bool:
        return bool(self._charges(shape))

    def allows(self, shape: Shape, freed: Iterable[Pod] = ()) -> bool:
        if not self._quotas:
            return True
        back = [self._charges(pod.shape) for pod in freed]
        return all(n <= self._left[key] + sum(b.get(key, 0) for b in back) for key, n in self._charges(shape).items())

    def charge(self, shape: Shape, sign: int = 1) -> None:
        if self._quotas:
            for key, amount in self._charges(shape).items():
                self._left[key] -= sign * amount

    def shortfall(self, shape: Shape, count: int) -> str:
        """Say what it would take to allow `count` more."""
        lacks = [
            f"quota {quota} lacks {format_quantity(key, count * amount - self._left[quota, key])} of {key}"
            for (quota, key), amount in self._charges(shape).items()
            if count * amount > self._left[quota, key]
        ]
        return f"over quota ({'; '.join(lacks)})" if lacks else "over quota until other pods have stopped"

    def _charges(self, shape: Shape) -> Charges:
        if shape is not self._latest[0]:
            self._latest = shape, {(q.name, key): n for q in self._quotas for key, n in q.charges(shape).items()}
        return self._latest[1]
