import io
import json
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.errors import StowageError
from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from stowage.importers.text import MAX_FILE_BYTES
from stowage.importers.yaml_input import parse_documents, plain
from stowage.kube.resources import SNAPSHOT_KINDS

MANIFEST = """\
apiVersion: stowage.dev/v1alpha1
kind: Service
metadata: {name: web, annotations: {note: café}}
spec:
  replicas: 2
  template: {spec: {containers: [{name: web, image: nginx}]}}
"""
STACK = "services:\n  web:\n    image: nginx\n    command: |\n      echo café\n      again\n"
SAVED_AS = {
    "with a byte order mark": lambda text: text.encode("utf-8-sig"),
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "with CR": lambda text: text.replace("\n", "\r").encode(),
    "as UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "as UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "among empty documents": lambda text: f"---\n# nothing\n---\n{text}---\n".encode(),
    "as JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (path := tmp_path / "file.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_files([path], ImportOptions(**options)).objects

    return load


@pytest.mark.parametrize("text", [MANIFEST, STACK], ids=["manifest", "stack"])
@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(load, text, how):
    assert load(SAVED_AS[how](text)) == load(text)


def test_lists_and_other_kinds_pass_through(load):
    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"smile": "😀"}}
    items = [config, yaml.safe_load(MANIFEST)]
    assert load(json.dumps({"apiVersion": "v1", "kind": "List", "items": items})) == items


def test_a_whole_number_may_have_a_point_as_for_kubectl(load):
    assert repr(load(MANIFEST.replace("2", "2.0"))[0]["spec"]["replicas"]) == "2"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MANIFEST.encode())))
    assert load_files([Path("-")], ImportOptions()).objects == [yaml.safe_load(MANIFEST)]


def test_the_namespace_flag_fills_in_but_never_overrides(load):
    assert load(MANIFEST, namespace="shop")[0]["metadata"]["namespace"] == "shop"
    with pytest.raises(StowageError, match="in the namespace mine, but the command names shop"):
        load(MANIFEST.replace("name: web,", "name: web, namespace: mine,", 1), namespace="shop")


@pytest.mark.parametrize("resource", SNAPSHOT_KINDS, ids=lambda resource: resource.kind)
def test_the_namespace_flag_goes_only_to_namespaced_kinds(load, resource):
    manifest = {"apiVersion": "example.com/v1", "kind": resource.kind, "metadata": {"name": "x"}}
    assert ("namespace" in load(json.dumps(manifest), namespace="shop")[0]["metadata"]) == resource.namespaced


def test_a_flag_that_no_file_can_use_is_refused(load):
    with pytest.raises(StowageError, match="--var is for Nomad jobs and Swarm stacks"):
        load(MANIFEST, variables={"a": "b"})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
DEEP_BY_ALIAS = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
BAD_FILES = {
    "file.txt is empty": "# nothing\n",
    r"file.txt:2: not valid YAML: the line is indented with a tab": "services:\n\tweb: {}\n",
    r"file.txt:2: the line is indented with no-break spaces": "services:\n\xa0\xa0web: {}\n",
    r"file.txt:3: the key 'a' is given twice, first on line 2": "services:\n  a: {}\n  a: {}\n",
    r"file.txt:3: not valid JSON": '{"kind": "List",\n "items": [\n}',
    r"file.txt:3: the encoding is not UTF-8": MANIFEST.encode("latin-1"),
    "file.txt:1: not valid YAML: a colon is followed by a no-break space": MANIFEST.replace(" ", "\xa0", 1),
    "file.txt:1: not valid YAML: this is a Markdown code fence": f"```yaml\n{MANIFEST}```",
    "holds NUL bytes": b"PK\x03\x04\0\0",
    "larger than the limit of 4 MiB": "#" * (MAX_FILE_BYTES + 1),
    "passes the limit of 500,000 values": BOMB,
    "file.txt:1: nested deeper than the limit of 100": "services: " + "[" * 5000 + "]" * 5000,
    r"file.txt:\d\d+: nested deeper": DEEP_BY_ALIAS,
    r"alias \*a has no anchor": "services: &a [*a]",
    "!!python/object:os.stat_result is not supported": "services: !!python/object:os.stat_result x",
    "not a manifest": "hello: world",
    r"file.txt:1: Service web: spec.replica: unknown field; did you mean replicas": MANIFEST.replace("cas:", "ca:"),
    "metadata.name: required": "apiVersion: v1\nkind: ConfigMap",
    "has no Servce; did you mean Service": MANIFEST.replace("Service", "Servce"),
    "Service web is defined twice": f"{MANIFEST}---\n{MANIFEST.replace('2', '3')}",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(load, message):
    with pytest.raises(StowageError, match=message):
        load(BAD_FILES[message])


def test_scalars_are_read_as_go_reads_them():
    (document,) = parse_documents("[22:22, 0644, 0o17, 0x10, 1e3, 2024-01-02, no, '1', ~, 089]", "f")
    assert document == ["22:22", 420, 15, 16, 1000.0, "2024-01-02", "no", "1", None, "089"]
    assert plain(document)[6] is False


def test_own_keys_win_over_merged_ones_and_earlier_parents_over_later():
    (document,) = parse_documents("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}", "f")
    assert document["c"] == {"x": 3, "y": 1, "z": 2}


_TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn", "Z"]))
_SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | _TEXT
_JSON = st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=10)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(_JSON, st.booleans())
def test_any_json_reads_back_unchanged(value, ascii_only):
    assert plain(parse_documents(json.dumps([value], ensure_ascii=ascii_only), "f")) == [[value]]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"[]{}:,-?|>'\"#\n\t a1", "&a ", "*a", "<<: ", "!!int ", "---\n", ": "])).map("".join))
def test_any_text_gives_documents_or_an_error_that_names_the_file(text):
    try:
        outcome = parse_documents(text, "f.yml")
    except StowageError as error:
        outcome = str(error)
    assert isinstance(outcome, list) or outcome.startswith("f.yml")
