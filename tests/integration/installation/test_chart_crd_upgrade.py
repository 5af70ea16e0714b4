import copy

import pytest

from stowage.api.crds import REVISION_ANNOTATION, manifests
from stowage.errors import StowageError
from stowage.kube.crd_upgrade import upgrade
from stowage.kube.resources import CRDS

NAME = "widgets.example.com"


def widgets(revision, *fields):
    spec = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    annotations = {} if revision is None else {REVISION_ANNOTATION: str(revision)}
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {"name": NAME, "annotations": annotations},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def stored_fields(cluster):
    [version] = cluster.get(CRDS, NAME)["spec"]["versions"]
    return set(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])


def test_a_missing_crd_is_created_and_served(cluster):
    outcome = cluster.run(upgrade(cluster.client, widgets(3, "size")))

    assert str(outcome) == f"{NAME}: created at revision 3"
    assert cluster.run(cluster.client.items("/apis/example.com/v1/widgets")) == []


@pytest.mark.parametrize(
    ("found", "kept", "message"),
    [
        (None, "ours", "upgraded from revision 0 to 9"),
        (8, "ours", "upgraded from revision 8 to 9"),
        (9, "theirs", "unchanged at revision 9"),
        (10, "theirs", "kept revision 10, which is newer than this release's 9"),
    ],
)
def test_only_a_newer_revision_replaces_the_stored_one(cluster, found, kept, message):
    cluster.create(widgets(found, "theirs"))

    outcome = cluster.run(upgrade(cluster.client, widgets(9, "ours")))

    assert str(outcome) == f"{NAME}: {message}"
    assert stored_fields(cluster) == {kept}


def test_a_newer_revision_that_lands_between_reading_and_writing_is_kept(cluster):
    cluster.create(widgets(1, "old"))
    slow = copy.copy(cluster.client)

    async def find_then_fall_behind(path):
        found = await cluster.client.find(path)
        await upgrade(cluster.client, widgets(3, "newest"))
        return found

    slow.find = find_then_fall_behind

    assert not cluster.run(upgrade(slow, widgets(2, "newer"))).applied
    assert stored_fields(cluster) == {"newest"}


def test_an_unreadable_revision_is_named_and_nothing_changes(cluster):
    cluster.create(widgets("two", "theirs"))

    with pytest.raises(StowageError, match="crd-revision='two'"):
        cluster.run(upgrade(cluster.client, widgets(9, "ours")))

    assert stored_fields(cluster) == {"theirs"}


def test_the_command_reports_on_each_of_stowages_crds(cluster):
    lines = cluster.stowage("crds", "apply").stdout.splitlines()

    assert [line.partition(": unchanged")[0] for line in lines] == [crd["metadata"]["name"] for crd in manifests()]
