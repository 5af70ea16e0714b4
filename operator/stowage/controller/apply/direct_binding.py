"""Remembers where a pod may be created with its node, which takes one write where a Binding takes two."""


class DirectBinding:
    """A namespace qualifies once a pod there has been created as planned and bound.

    It no longer does, for the rest of this leader's term, once admission has changed a pod or has refused a `nodeName`
    or a Binding.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._all_as_planned: dict[str, bool] = {}  # By namespace.

    def is_safe_in(self, namespace: str) -> bool:
        return self.enabled and self._all_as_planned.get(namespace, False)

    def record(self, namespace: str, as_planned: bool) -> None:
        self._all_as_planned[namespace] = as_planned and self._all_as_planned.get(namespace, True)

    def forget(self, namespace: str) -> None:
        self._all_as_planned.pop(namespace, None)
