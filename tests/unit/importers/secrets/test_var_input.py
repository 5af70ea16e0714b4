"""The arguments of `var put`, and the names that paths get."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stowage.errors import StowageError
from stowage.importers.secrets.paths import object_name
from stowage.importers.secrets.var_input import VariableInput, read_arguments

LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
PATHS = st.text("aA1-_./é", min_size=1, max_size=5).filter(lambda path: path == path.strip("/"))


@pytest.mark.parametrize(
    ("store", "path", "name"),
    [
        ("nomad", "/nomad/jobs/web/", "var.nomad.jobs.web"),
        ("nomad", "nomad/jobs/My_App", "var-b07283304f2612a4988f.nomad-jobs-my-app"),
        ("vault", "kv/data/db", "vault.kv.data.db"),
        ("consul", "app/db-host", "consul.app.db-host"),
    ],
)
def test_a_path_keeps_its_name_from_release_to_release(store, path, name):
    assert object_name(store, path) == name


@given(st.sets(PATHS, min_size=2, max_size=30), st.sampled_from(["", "x/" * 400]))
def test_every_path_has_a_legal_name_of_its_own(paths, start):
    names = {object_name(store, start + path) for path in paths for store in ("nomad", "vault")}

    assert len(names) == 2 * len(paths)
    assert all(len(name) <= 253 and re.fullmatch(rf"{LABEL}(\.{LABEL})+", name) for name in names)


def test_items_come_from_arguments_and_files_byte_for_byte(tmp_path):
    (tmp_path / "key").write_bytes(b"\xff\r\n")

    variable = read_arguments(["a/b", "url=x=y", f"key=@{tmp_path}/key", "at=\\@home"], None)

    assert variable == VariableInput("a/b", items={"url": b"x=y", "key": b"\xff\r\n", "at": b"@home"})


@pytest.mark.parametrize(
    "text",
    [
        '{"Path": "a/b", "Namespace": "shop", "ModifyIndex": 7, "CreateTime":1, "Items": {"x": "1", "y": "2", "z": 3}}',
        'path = "a/b"\nnamespace = "shop"\nmodify_index = 7\nitems {\n x = "1"\n y = "2"\n z = 3\n}',
    ],
    ids=["json", "hcl"],
)
def test_arguments_change_what_a_specification_says(tmp_path, text):
    (file := tmp_path / "spec").write_text(text)

    assert read_arguments([f"@{file}", "x=", "y=4"], None) == VariableInput("a/b", "shop", 7, {"y": b"4", "z": b"3"})
    copied = read_arguments(["c", f"@{file}"], None)
    assert (copied.path, copied.index) == ("c", None)


@pytest.mark.parametrize(
    ("arguments", "specification", "cause"),
    [
        (["a"], "", "at least one item"),
        (["k=hunter2", "l=b"], "", "the path comes first"),
        (["a", "hunter2"], "", "item 1 is not KEY=VALUE"),
        (["a", "k=@hunter2"], "", "names no file"),
        (["a", "k l=hunter2"], "", "'k l' cannot be a key"),
        (["a", "k=-", "l=-"], "", "only once"),
        (["a", "k=" + "x" * (1 << 20), "l=x"], "", "limit of 1 MiB"),
        (["@"], '{"Items": {"k": "hunter2"}}', "there is no path"),
        (["a", "@"], '{"Items": {"k": hunter2}}', "spec:1: not valid JSON"),
        (["a", "@"], '{"Itemz": {"k": "hunter2"}}', "Itemz: unknown key"),
        (["a", "@"], '{"Items": {"k": ["hunter2"]}}', "must be a string"),
        (["a", "@"], "items { k = hunter2 }", "must be in quotes"),
        (["a", "@"], 'items { k = "a" hunter2 }', "spec:1: not valid HCL"),
        (["a", "@"], 'items { k = "$${hunter2}" }', "use JSON"),
    ],
)
def test_an_error_names_its_cause_and_no_value(tmp_path, arguments, specification, cause):
    (file := tmp_path / "spec").write_text(specification)

    with pytest.raises(StowageError, match=cause) as raised:
        read_arguments([f"@{file}" if word == "@" else word for word in arguments], None)

    assert "hunter2" not in str(raised.value)
