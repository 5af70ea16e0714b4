import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.repository import job, serving, stack

WITH_SECRET = stack("secrets: [key]", "secrets:\n  key: {file: key.txt}")


@pytest.fixture
def convert(repository):
    def run(files, *flags):
        repository.write(files)
        return repository.run("convert", ".", "--out", "out", *flags)

    return run


def tree():
    return {str(path.relative_to("out")): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def built(folder=Path("out")):
    """List what kustomize would find, as kind, namespace and name."""
    found = []
    for path in (folder / name for name in yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]):
        objects = [] if path.is_dir() else yaml.safe_load_all(path.read_text())
        found += [(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in objects]
        found += built(path) if path.is_dir() else []
    return found


def test_every_job_and_stack_gets_a_folder_and_every_stack_a_namespace(convert):
    files = {f"jobs/{name}.nomad": job(name, job='namespace = "data"') for name in "ab"}
    assert convert(files | {"c.nomad": job("c"), "blog/compose.yml": stack(), "notes.txt": "hello"}) == 0
    assert built() == [
        ("Namespace", None, "data"),
        ("Job", "data", "a"),
        ("Job", "data", "b"),
        ("Job", None, "c"),
        ("Namespace", None, "blog"),
        ("Service", "blog", "web"),
        ("Service", "blog", "web"),
    ]
    before = tree()
    assert (convert({}), tree()) == (0, before)


def test_secrets_are_in_a_private_file_that_a_warning_names(convert, repository):
    assert convert({"blog/compose.yml": WITH_SECRET, "blog/key.txt": "s3cret"}) == 0
    (secrets := Path("out/stacks/blog/secrets.yaml")).chmod(0o644)
    assert convert({}) == 0
    assert secrets.stat().st_mode & 0o777 == 0o600
    assert f"keep them out of Git: {secrets}" in repository.err
    assert [name for name, content in tree().items() if b"czNjcmV0" in content] == ["stacks/blog/secrets.yaml"]


def test_a_rerun_removes_only_what_it_wrote(convert):
    convert({"a.nomad": job("a"), "b.nomad": job("b"), "blog/compose.yml": stack()})
    shutil.copy("out/jobs/b/resources.yaml", "out/jobs/b/mine.yaml")
    Path("b.nomad").unlink()
    shutil.rmtree("blog")
    assert convert({}) == 0
    assert sorted(tree()) == [
        ".stowage-files.json",
        "jobs/a/kustomization.yaml",
        "jobs/a/resources.yaml",
        "jobs/b/mine.yaml",
        "kustomization.yaml",
    ]
    assert not Path("out/stacks").exists()


def test_a_file_that_it_did_not_write_is_never_overwritten(convert, repository):
    assert convert({"a.nomad": job("a"), "out/kustomization.yaml": "mine"}) == 1
    assert "out/kustomization.yaml was not written by Stowage" in repository.err
    assert tree() == {"kustomization.yaml": b"mine"}


def test_nothing_outside_the_folder_is_touched(convert, repository):
    assert convert({"a.nomad": job("a"), "out/.stowage-files.json": json.dumps({"../a.nomad": ""})}) == 1
    assert "is damaged" in repository.err
    Path("out/.stowage-files.json").unlink()
    Path("out/jobs").symlink_to("..")
    assert convert({}) == 1
    assert "out/jobs is in the way" in repository.err
    assert sorted(path.name for path in Path().iterdir()) == ["a.nomad", "out"]


def test_a_file_that_breaks_never_takes_its_objects_out_of_the_tree(convert, repository):
    convert({"a.nomad": job("a"), "b.nomad": job("b")})
    before = tree()
    for flags in ([], ["--allow-partial"]):
        assert (convert({"b.nomad": job("b", task="=")}, *flags), tree()) == (1, before)
        assert "b.nomad:11: syntax error" in repository.err


def test_allow_partial_leaves_out_a_new_file_that_does_not_convert(convert, repository):
    assert convert({"a.nomad": job("a"), "b.nomad": job("b", task="=")}) == 1
    assert not Path("out").exists()
    assert convert({}, "--allow-partial") == 0
    assert "b.nomad is left out" in repository.err
    assert built() == [("Job", None, "a")]


def test_two_files_with_one_object_are_refused(convert, repository):
    assert convert({"prod/web.nomad": serving("web", 80), "test/web.nomad": serving("web", 81)}) == 1
    assert "both define the Job web" in repository.err
    assert convert({}, "--allow-partial") == 0
    assert built() == [("Job", None, "web"), ("Service", None, "web")]


def test_a_variant_gets_a_folder_that_builds_by_itself(convert, repository):
    assert convert({"compose.yml": stack(), "compose.prod.yml": "services: {web: {deploy: {replicas: 3}}}"}) == 0
    assert built() == built(Path("out/stacks/shop-compose-prod-yml"))
    assert "replicas: 3" in Path("out/stacks/shop-compose-prod-yml/resources.yaml").read_text()
    assert "is a variant of compose.yml" in repository.err


def test_a_folder_without_out_says_what_to_do(repository):
    assert repository.run("convert", ".") == 1
    assert "pass --out DIR" in repository.err
