import pytest

from stowage.importers.options import ImportOptions
from stowage.importers.swarm.single import Changes, create
from tests.support.ports import templates
from tests.unit.importers.nomad.jobs import job_text
from tests.unit.importers.ports.files import load, stack


def pod_of(imported):
    ((_, _, template),) = templates(imported.objects)
    return template["spec"]


def test_every_imported_pod_has_the_runtimes_seccomp_profile():
    created = create("web", "replicated", Changes({"group": ["5"]}, image="web"), ImportOptions())
    for imported in (load(job_text(config='group_add = ["5"]')), load(stack("group_add: [5]")), created):
        expected = {"seccompProfile": {"type": "RuntimeDefault"}, "supplementalGroups": [5]}
        assert pod_of(imported)["securityContext"] == expected


@pytest.mark.parametrize(
    "text", [job_text(config='security_opt = ["seccomp=unconfined"]'), stack("security_opt: ['seccomp:unconfined']")]
)
def test_a_container_can_still_be_unconfined(text):
    assert pod_of(load(text))["containers"][0]["securityContext"]["seccompProfile"] == {"type": "Unconfined"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (job_text(), {"drop": ["NET_RAW"]}),
        (job_text().replace('"docker"', '"podman"'), {"drop": ["AUDIT_WRITE", "MKNOD", "NET_RAW"]}),
        (job_text(config='cap_drop = ["mknod", "net_raw"]'), {"drop": ["MKNOD", "NET_RAW"]}),
        (job_text(config='cap_add = ["net_raw"]'), {"add": ["NET_RAW"]}),
        (job_text(config='cap_add = ["all"]'), {"add": ["ALL"]}),
        (job_text(config='cap_add = ["chown"]\n cap_drop = ["all", "chown"]'), {"add": ["CHOWN"], "drop": ["ALL"]}),
        (job_text(config="privileged = true"), None),
        (stack("cap_drop: [ALL], cap_add: [CAP_CHOWN]"), {"add": ["CHOWN"], "drop": ["ALL"]}),
        (stack("read_only: true"), None),
    ],
)
def test_a_container_has_the_capabilities_that_it_had(text, expected):
    assert pod_of(load(text))["containers"][0]["securityContext"].get("capabilities") == expected


def test_the_container_that_writes_templates_has_no_more_than_a_task():
    template = 'template {\n destination = "local/a"\n data = "{{ env \\"NOMAD_ALLOC_INDEX\\" }}"\n}'
    (writer,) = pod_of(load(job_text(task=template)))["initContainers"]
    assert writer["securityContext"] == {"capabilities": {"drop": ["NET_RAW"]}}
