"""Which groups get their tasks' output in /alloc/logs, and within which limits."""

import json

import pytest

from tests.unit.importers.nomad.jobs import convert, other_task


def shipper(*words, body=""):
    return other_task("shipper", body, f"args = {json.dumps(words)}")


@pytest.mark.parametrize(
    ("words", "is_copied"),
    [
        (["${NOMAD_ALLOC_DIR}/logs/app.stdout.0"], True),
        (["--path=/alloc/logs/*"], True),
        (["${NOMAD_TASK_DIR}/../alloc/logs/*.std*"], True),
        (["cd /alloc/logs", "tail app.stderr.[0-9]*"], True),
        (["/alloc/logs/app.log"], False),
        (["/nomad/alloc/*/alloc/logs/*.stdout.*"], False),
        (["app.stdout.0"], False),
    ],
)
def test_only_a_group_that_names_its_own_output_gets_the_sidecar(words, is_copied):
    job = convert(group=shipper(*words))
    assert ("initContainers" in job.pod, "must allow hostPath" in job.warnings) == (is_copied, is_copied)


def test_the_logs_block_sets_the_limits_and_the_disk_gets_room_for_them():
    group = "ephemeral_disk { size = 200 }\n" + other_task("plain")
    group += shipper("/alloc/logs/*", body="logs { disabled = true }")
    job = convert(group=group, task="logs {\n max_files = 3\n max_file_size = 2\n}")
    (sidecar,) = job.pod["initContainers"]
    assert " ".join(sidecar["args"][3:]) == "--task plain /plain 10 10485760 --task app /app 3 2097152"
    assert job.group["ephemeralDisk"] == {"size": "412Mi"}
    assert "the kubelet keeps and rotates logs" not in job.warnings
