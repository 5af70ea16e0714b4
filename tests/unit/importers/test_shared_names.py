"""Different names in a file can have one legal Kubernetes name. The names stay, and a warning gives both."""

import pytest

from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from tests.support.stacks import convert_service
from tests.unit.importers.nomad import jobs

ADVICE = "rename one of them, or they will share it"


def volume(label, source, kind="host"):
    return f'volume "{label}" {{\n type = "{kind}"\n source = "{source}"\n}}\n'


def claims(pod):
    return [each["persistentVolumeClaim"]["claimName"] for each in pod["volumes"] if "persistentVolumeClaim" in each]


def warnings_of(folder, *texts):
    paths = [folder / f"{number}.nomad" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return "\n".join(load_files(paths, ImportOptions()).warnings)


def test_external_volumes_that_become_one_claim_are_named(tmp_path):
    top = "volumes: {db_data: {external: true}, db-data: {external: true}, old: {external: true, name: DB.data}}"
    stack = convert_service(tmp_path, "volumes: [db_data:/a, db-data:/b, old:/c]", top)

    assert claims(stack.pod) == ["db-data"] * 3
    for other in ("db-data", "DB.data"):
        both = f"the external volume db_data and the external volume {other}"
        assert f"{both} both become the PersistentVolumeClaim db-data; {ADVICE}" in stack.warnings


@pytest.mark.parametrize(("noun", "kind"), [("secret", "Secret"), ("config", "ConfigMap")])
def test_external_files_that_become_one_object_are_named(tmp_path, noun, kind):
    top = f"{noun}s: {{a_b: {{external: true}}, a.b: {{external: true}}}}"
    stack = convert_service(tmp_path, f"{noun}s: [a_b, a.b]", top)

    assert f"the external {noun} a_b and the external {noun} a.b both become the {kind} a-b" in stack.warnings


def test_a_secret_of_the_stack_does_not_overwrite_an_external_one(tmp_path):
    top = "secrets: {a_b: {content: x}, old: {external: true, name: a-b}}"
    stack = convert_service(tmp_path, "secrets: [a_b, old]", top)

    assert stack.volume_at("/run/secrets/old")["secret"]["secretName"] == "a-b"
    assert "a-b" not in stack.find("v1", "Secret")


def test_one_source_under_two_keys_is_no_clash(tmp_path):
    top = "volumes: {a: {external: true, name: db_data}, b: {external: true, name: db_data}}"
    stack = convert_service(tmp_path, "volumes: [a:/a, b:/b]", top)
    job = jobs.convert(group=volume("a", "db_data") + volume("b", "db_data"))

    assert claims(stack.pod) == claims(job.pod) == ["db-data"] * 2
    assert "both become" not in stack.warnings + job.warnings


@pytest.mark.parametrize(("kind", "source"), [("host", "db-data"), ("csi", "db_data")])
def test_nomad_volumes_that_become_one_claim_are_named(kind, source):
    job = jobs.convert(group=volume("a", "db_data") + volume("b", source, kind))

    assert claims(job.pod) == ["db-data"] * 2
    both = f"the host volume db_data and the {kind} volume {source}"
    assert f"{both} both become the PersistentVolumeClaim db-data; {ADVICE}" in job.warnings


def test_clashes_between_the_files_of_one_command_are_named(tmp_path):
    first = jobs.job_text(job='namespace = "team_a"', group=volume("a", "db_data"))
    second = jobs.job_text(job='id = "other"\nnamespace = "team-a"', group=volume("a", "DB.data"))
    stack = "services: {app: {image: busybox, volumes: [db-data:/a]}}\nvolumes: {db-data: {external: true}}"

    warnings = warnings_of(tmp_path, first, second, stack)

    assert "the host volume db_data and the host volume DB.data both become" in warnings
    assert "the host volume db_data and the external volume db-data both become" in warnings
    assert "the namespace team_a and the namespace team-a both become the Namespace team-a; rename one" in warnings


def test_equal_quotas_that_become_one_are_named(tmp_path):
    quotas = [f'quota "{name}" {{\n limit {{\n region_limit {{\n cpu = 100\n}}\n}}\n}}' for name in ("a_b", "a-b")]

    assert "the quota a_b and the quota a-b both become the ResourceQuota a-b" in warnings_of(tmp_path, *quotas)


def test_a_volume_that_takes_the_name_of_a_generated_one_is_named(tmp_path):
    job = jobs.convert(group=volume("nomad_secrets", "data"))
    stack = convert_service(tmp_path, "volumes: [inline_files:/a]", "volumes: {inline_files: {}}")

    assert "the volume nomad_secrets is named nomad-secrets, like one that Stowage adds; rename it" in job.warnings
    assert "the volume inline_files is named inline-files, like one that Stowage adds; rename it" in stack.warnings
