"""Reads the labels of a service and of its containers."""

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.draft import Draft, section
from stowage.importers.swarm.environment import read_pairs_file

_ROUTERS = {"traefik.": "Traefik", "caddy": "Caddy", "com.docker.lb.": "Interlock", "com.df.": "Docker Flow Proxy"}


def read_label_files(draft: Draft, entry: Entry) -> None:
    for item in entry.one_or_more():
        labels = {key: item.holding(value) for key, value in read_pairs_file(draft, item).items()}
        read_container_labels(draft, item.holding(labels))


def read_container_labels(draft: Draft, entry: Entry) -> None:
    _set_labels(draft, entry, section(draft.template, "metadata"))


def read_service_labels(draft: Draft, entry: Entry) -> None:
    _set_labels(draft, entry, draft.manifest["metadata"])


def read_annotations(draft: Draft, entry: Entry) -> None:
    _set_labels(draft, entry, section(draft.template, "metadata"), selectable=False)


def _set_labels(draft: Draft, entry: Entry, metadata: Json, selectable: bool = True) -> None:
    """Set labels. One whose value Kubernetes would refuse becomes an annotation."""
    for key, value in entry.pairs().items():
        router = next((name for prefix, name in _ROUTERS.items() if key.startswith(prefix)), None)
        if router:
            what = f"{router} does not take its routes from labels on Kubernetes"
            draft.report.warn(entry.place, what, f"write an Ingress or an HTTPRoute for {draft.name}")
        elif key.startswith("swarm.cronjob."):
            draft.report.warn(entry.place, "swarm-cronjob does not run here", "use mode replicated-job with `periodic`")
        if not names.is_label_key(key) or key.partition("/")[0].endswith(names.GROUP):
            what = f"the label {key!r} is left out, since Kubernetes or Stowage forbids its key"
            draft.report.warn(value.place, what)
            continue
        for field in ("labels", "annotations"):
            (metadata.get(field) or {}).pop(key, None)
        field = "labels" if selectable and names.is_label_value(value.text()) else "annotations"
        section(metadata, field)[key] = value.text()
