"""What must hold for claims and volumes, judged from the raw objects. It imports nothing of Stowage's."""

from collections.abc import Iterable
from typing import Any

from tests.faults.checker import claims, key

Json = dict[str, Any]

# Seconds. That outlasts several failovers and outages in a row, each followed by the longest back-off.
BINDING_TIME = 180


class VolumeChecker:
    """It takes any volume of a claim's class to suit the claim, which is true of the storm's."""

    def __init__(self) -> None:
        self.violations: list[str] = []
        self.claims: dict[str, Json] = {}  # By UID, as are the volumes.
        self.volumes: dict[str, Json] = {}
        self._waiting_since: dict[str, float] = {}

    def observe_claim(self, claim: Json, *, gone: bool = False) -> None:
        self.claims.pop(claim["metadata"]["uid"], None)
        if gone:
            return
        if volume := claim["spec"].get("volumeName"):
            for other in self.claims.values():
                if other["spec"].get("volumeName") == volume:
                    self._shared(volume, other["metadata"], claim["metadata"])
        self.claims[claim["metadata"]["uid"]] = claim

    def observe_volume(self, volume: Json, *, gone: bool = False, listed: bool = False) -> None:
        """`listed` means that changes may have been missed, such as the volume's release."""
        before = self.volumes.pop(volume["metadata"]["uid"], None)
        if gone:
            return
        self.volumes[volume["metadata"]["uid"]] = volume
        old, new = before and before["spec"].get("claimRef"), volume["spec"].get("claimRef")
        if old and new and not listed and _name(old) != _name(new):
            self._shared(volume["metadata"]["name"], old, new)

    def check_waiting(self, pods: Iterable[Json], now: float) -> None:
        """A volume counts as free until a claim is bound to it, so one that is reserved in vain counts too."""
        wanted = {claim for pod in pods if "deletionTimestamp" not in pod["metadata"] for claim in claims(pod)}
        taken = {claim["spec"]["volumeName"] for claim in self.claims.values() if _is_bound(claim)}
        classes = {
            volume["spec"]["storageClassName"]
            for volume in self.volumes.values()
            if volume["metadata"]["name"] not in taken and "deletionTimestamp" not in volume["metadata"]
        }
        self._waiting_since = {
            uid: self._waiting_since.get(uid, now)
            for uid, claim in self.claims.items()
            if key(claim) in wanted and not _is_bound(claim) and claim["spec"]["storageClassName"] in classes
        }
        for uid, since in self._waiting_since.items():
            if now - since > BINDING_TIME:
                self._violate(f"the claim {_name(self.claims[uid]['metadata'])} is stuck while a volume is free")

    def _shared(self, volume: str, first: Json, second: Json) -> None:
        names = " and ".join(sorted(map(_name, (first, second))))
        self._violate(f"the claims {names} were both pointed at the volume {volume}")

    def _violate(self, message: str) -> None:
        if message not in self.violations:
            self.violations.append(message)


def _name(reference: Json) -> str:
    return f"{reference['namespace']}/{reference['name']}"


def _is_bound(claim: Json) -> bool:
    return bool(claim["status"]["phase"] == "Bound")
