"""Points an external secret at the Secret that a stack in the same namespace generated under that name."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.secrets.generated import is_named_after
from stowage.kube.client import Client
from stowage.kube.resources import SECRETS, SERVICES
from stowage.operations.api_errors import ignoring
from stowage.operations.manifests.merging import is_workload
from stowage.operations.secrets.objects import refers_to

# The importer names a secret's volume so. A volume that was written by hand is left alone.
_IMPORTED_VOLUME = re.compile(r"secret-[0-9a-f]{10}")


async def with_stack_secrets(client: Client, manifests: Iterable[Json]) -> list[Json]:
    """Return the manifests, with each external secret that a stack provides under its current name."""
    results = list(manifests)
    own = {each["metadata"]["name"] for each in results if each["kind"] == "Secret"}
    for at, manifest in enumerate(results):
        if is_workload(manifest) and (external := mounted_secrets(manifest["spec"]) - own):
            namespace = manifest["metadata"].get("namespace") or client.namespace
            renamed = await current_names(client, namespace, external)
            results[at] = manifest | {"spec": with_names(manifest["spec"], renamed)}
    return results


async def current_names(client: Client, namespace: str, external: set[str]) -> dict[str, str]:
    """Map the names of external secrets to those of the generated Secrets that stand for them."""
    renamed = {}
    with ignoring(403):  # Without the right to read Secrets, a name is taken as it is.
        query = {"labelSelector": f"{names.SECRET_LABEL},!{names.WORKLOAD_LABEL}"}
        generated = await client.items(SECRETS.path(namespace), query) if external else []
        for name in external - {each["metadata"]["name"] for each in generated}:
            if versions := [each for each in generated if is_named_after(each["metadata"]["name"], name)]:
                current = _current(versions, await client.items(SERVICES.path(namespace)))
                plain = await client.find(SECRETS.path(namespace, name))
                # An earlier release kept a stack's secret under the plain name, and that one is no longer updated.
                if not plain or (_stack(plain) and plain.get("data") != current.get("data")):
                    renamed[name] = current["metadata"]["name"]
    return renamed


def mounted_secrets(spec: Json) -> set[str]:
    return {source["secretName"] for source in _sources(spec)}


def with_names(spec: Json, renamed: Mapping[str, str]) -> Json:
    spec = copy.deepcopy(spec)
    for source in _sources(spec):
        source["secretName"] = renamed.get(source["secretName"], source["secretName"])
    return spec


def _current(versions: list[Json], services: list[Json]) -> Json:
    """Choose the version that its own stack mounts now. After a revert, that is not the newest."""

    def rank(secret: Json) -> tuple[bool, str]:
        is_mounted = any(_stack(each) == _stack(secret) and refers_to(each["spec"], secret) for each in services)
        return is_mounted, secret["metadata"]["creationTimestamp"]

    return max(versions, key=rank)


def _sources(spec: Json) -> Iterator[Json]:
    """Yield the secret volumes that the importer wrote. The spec may come from a file, and not be valid."""
    match spec:
        case {"template": {"spec": {"volumes": list(volumes)}}}:
            for volume in volumes:
                match volume:
                    case {"name": str(name), "secret": {"secretName": str()}} if _IMPORTED_VOLUME.fullmatch(name):
                        yield volume["secret"]


def _stack(document: Json) -> str | None:
    return (document["metadata"].get("labels") or {}).get(names.STACK_LABEL)
