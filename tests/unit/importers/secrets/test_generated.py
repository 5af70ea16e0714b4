"""The Secrets that a stack's secrets become."""

import hashlib

import pytest

from stowage.importers.options import ImportOptions
from stowage.importers.swarm import single
from tests.support.stacks import convert_service


def secret_of(folder, definition, **options):
    stack = convert_service(folder, "secrets: [api_key]", f"secrets: {{api_key: {definition}}}", **options)
    (secret,) = stack.find("v1", "Secret").values()
    assert stack.volume_at("/run/secrets/api_key")["secret"]["secretName"] == secret["metadata"]["name"]
    return secret


def name_of(folder, definition, **options):
    return secret_of(folder, definition, **options)["metadata"]["name"]


def test_a_secret_is_immutable_and_keeps_its_name_from_release_to_release(tmp_path):
    assert secret_of(tmp_path, "{content: hunter2}") == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "api-key-04ce134c", "labels": {"stowage.dev/secret": "api_key"}},
        "immutable": True,
        "data": {"value": "aHVudGVyMg=="},
    }


def test_the_name_follows_the_content_and_not_its_source_or_namespace(tmp_path):
    (tmp_path / "key").write_text("one")
    name = name_of(tmp_path, "{content: one}")

    assert name_of(tmp_path, "{file: key}", namespace="shop", stack="shop") == name
    assert name_of(tmp_path, "{environment: KEY}", variables={"KEY": "one"}) == name
    assert name_of(tmp_path, "{content: two}") != name


@pytest.mark.parametrize(("written", "stem", "label"), [("key_v2", "key-v2", "key_v2"), ("'a b'", "a-b", "a-b")])
def test_a_secret_is_called_by_its_name_key(tmp_path, written, stem, label):
    metadata = secret_of(tmp_path, f"{{name: {written}, content: x}}")["metadata"]

    assert (metadata["name"].rpartition("-")[0], metadata["labels"]) == (stem, {"stowage.dev/secret": label})


def test_the_digest_does_not_show_that_two_secrets_are_equal(tmp_path):
    digests = [name_of(tmp_path, f"{{name: {name}, content: x}}").rpartition("-")[2] for name in "ab"]

    assert len({*digests, hashlib.sha256(b"x").hexdigest()[:8]}) == 3


def test_secret_rm_finds_a_stacks_secret_by_its_plain_name(tmp_path):
    top = "secrets: {key: {content: x}, key_2: {content: y}}"
    service = convert_service(tmp_path, "secrets: [key, key_2]", top).services["app"]

    updated = single.update(service, [], single.Changes(removed={"secret": ["key"]}), ImportOptions()).objects[0]

    mounts = updated["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    assert [mount["mountPath"] for mount in mounts] == ["/run/secrets/key_2"]
