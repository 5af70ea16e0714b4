"""Renders a template's variables from stored values. It reads nothing of the machine that it runs on."""

import re
from collections.abc import Mapping

from stowage.helper.rendering.renderer import PodRenderer
from stowage.helper.rendering.sources import Unavailable
from stowage.helper.rendering.spec import Template
from stowage.helper.rendering.watching import describe
from stowage.importers.secrets.computed import POD_VALUE, READY_KEY, Computation, part_key
from stowage.model.redaction import without_values
from stowage.operations.errors import InvalidInput, NotFound
from stowage.templating import env_files
from stowage.templating.consul_functions import as_bytes, as_text
from stowage.templating.go_template import NotRenderable

Items = Mapping[str, bytes]


class _Renderer(PodRenderer):
    def __init__(self, computation: Computation, objects: Mapping[str, Items]) -> None:
        addresses = {key: list(address) for key, address in computation.addresses.items()}
        super().__init__(
            Template(
                text="",
                destination="",
                task=computation.task,
                owner=computation.owner,
                strict_keys=computation.strict_keys,
                stores=computation.stores,
                addresses=addresses,
            )
        )
        self._values, self._objects = computation.variables, objects

    def variable(self, name: str) -> str | None:
        return self._values.get(name)

    def items_in(self, source: str) -> dict[str, str]:
        return {key: as_text(value) for key, value in self._objects.get(source, {}).items()}


def compute(computation: Computation, objects: Mapping[str, Items]) -> dict[str, bytes]:
    """Return the Secret's items. Raises NotFound while a value is missing, and InvalidInput if the template fails."""
    stored = [as_text(value) for items in objects.values() for value in items.values() if value]
    try:
        text = _Renderer(computation, objects).text_of(computation.text, computation.delimiters)
        values = env_files.variables(text)
    except Unavailable as error:
        raise NotFound(without_values(describe(error), stored)) from None
    except (ValueError, NotRenderable) as error:
        raise InvalidInput(without_values(describe(error), stored)) from None  # `sprig_fail` may quote one.
    if not all(re.fullmatch(r"[\w.-]{1,253}", name, re.ASCII) for name in values):
        raise InvalidInput("a variable's name cannot be a key of a Secret, which has letters, digits, '-', '_' and '.'")
    if {name: value.count(POD_VALUE) for name, value in values.items() if POD_VALUE in value} != computation.pod_values:
        raise InvalidInput("only the pod can tell where its own values belong; name the task's program in entrypoint")
    for name in computation.pod_values:
        values |= {part_key(name, number): part for number, part in enumerate(values.pop(name).split(POD_VALUE))}
    return {name: as_bytes(value) for name, value in values.items()} | {READY_KEY: b"true"}
