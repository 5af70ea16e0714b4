import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.errors import StowageError
from stowage.importers.findings import Place
from stowage.importers.options import ImportOptions
from stowage.importers.report import Report
from stowage.importers.swarm.compose.entry import Entry
from stowage.importers.swarm.compose.variables import Variables
from tests.support.stacks import convert, convert_service


def interpolate(text):
    return Variables(ImportOptions(environment={"SET": "v", "EMPTY": ""}), Report()).interpolate(text, Place("f"))


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$SET/${SET}", "v/v"),
        ("${EMPTY:-d} ${EMPTY-d} ${UNSET-d}", "d  d"),
        ("${SET:+a} ${EMPTY:+a} ${EMPTY+a} ${UNSET+a}", "a  a "),
        ("${UNSET:-${EMPTY:-$SET}}!", "v!"),
        ("$$SET $${SET} $$$SET", "$SET ${SET} $v"),
        ("${SET:-{{.Task.Slot}}}", "v"),
        ("$(date) 5$", "$(date) 5$"),
    ],
)
def test_variables_are_interpolated(text, result):
    assert interpolate(text) == result


@settings(derandomize=True, deadline=None)
@given(st.text("${}:-?ST "))
def test_doubling_dollars_protects_any_text(text):
    assert interpolate(text.replace("$", "$$")) == text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a '\"\\#$\n")))
def test_quoted_words_split_back_into_themselves(words):
    assert Entry(shlex.join(words), Place("f")).words() == words


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("${TOKEN:?ask the team}", r"stack.yml:4: services.app.user: the variable TOKEN needs a value \(ask the team"),
        ("${a b}", "not a variable"),
        ("${A:-" * 30 + "}" * 30, "nested deeper"),
    ],
)
def test_a_bad_variable_is_an_error_even_in_a_partial_import(tmp_path, value, message):
    with pytest.raises(StowageError, match=message):
        convert_service(tmp_path, f"user: '{value}'", allow_partial=True)


def test_an_unset_variable_is_blank_and_reported(tmp_path):
    stack = convert_service(tmp_path, "environment: [A=$NOPE, PASSED, ABSENT]", environment={"PASSED": "p"})
    assert stack.env == {"A": "", "PASSED": "p"}
    assert "the variable NOPE is not set" in stack.warnings


def test_var_wins_over_the_environment_and_that_over_the_env_file(tmp_path):
    (env := tmp_path / "env").write_text("# c\nA=f\nB=f\nexport C=\"f\\n$A\" # c\nD='$A'\nE=a#b #c\n", "utf-16")
    options = {"env_files": (env,), "environment": {"A": "e", "B": "e"}, "variables": {"A": "v"}}
    stack = convert_service(tmp_path, "environment: [A=$A, B=$B, C=$C, D=$D, E=$E]", **options)
    assert stack.env == {"A": "v", "B": "e", "C": "f\nv", "D": "$A", "E": "a#b"}


@pytest.mark.parametrize(
    ("text", "message"), [("A=1\nB='open\n", "env:2: expected NAME=VALUE"), ("A=xx\n" + "A=$A$A\n" * 60, "16 MiB")]
)
def test_a_bad_env_file_is_refused(tmp_path, text, message):
    (env := tmp_path / "env").write_text(text)
    with pytest.raises(StowageError, match=message):
        convert_service(tmp_path, "", env_files=(env,))


def test_later_files_are_merged_over_earlier_ones(tmp_path):
    base = """
        x-common: &common {image: "old", command: [a, b], user: "7", dns_search: [one]}
        services:
          app:
            <<: *common
            environment: [A=1, B=1]
            ports: ["80:80", "443:443"]
            volumes: ["/old:/data"]
            deploy: {replicas: 2, placement: {constraints: [node.role==worker]}}
    """
    override = """
        services:
          app:
            image: new
            command: [c]
            user: !reset null
            dns_search: !override [two]
            environment: {B: 2}
            ports: ["80:8080"]
            volumes: ["/new:/data"]
            deploy: {placement: {constraints: [node.role==worker, node.labels.a==b]}}
    """
    stack = convert(tmp_path, base, override)
    assert (stack.container["image"], stack.container["args"], stack.env) == ("new", ["c"], {"A": "1", "B": "2"})
    assert "securityContext" not in stack.container
    assert stack.pod["dnsConfig"] == {"searches": ["two"]}
    assert [volume["hostPath"]["path"] for volume in stack.pod["volumes"]] == ["/new"]
    ports = stack.core_services["app-published"]["ports"]
    numbers = {port.get("name"): port["containerPort"] for port in stack.container["ports"]}
    assert {port["port"]: numbers[port["targetPort"]] for port in ports} == {80: 8080, 443: 443}
    assert stack.spec["replicas"] == 2
    assert stack.spec["placement"]["constraints"] == ["node.role==worker", "node.labels.a==b"]


def test_extends_and_include_read_paths_from_their_own_folder(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/vars").write_text("A=from lib\n")
    (tmp_path / "lib/base.yml").write_text("services: {base: {image: busybox, env_file: vars}}")
    extending = convert(tmp_path, "services: {app: {extends: {file: lib/base.yml, service: base}, user: '1'}}")
    assert (list(extending.services), extending.env) == (["app"], {"A": "from lib"})
    including = convert(tmp_path, "include: [lib/base.yml]\nservices: {app: {image: nginx}}")
    assert (list(including.services), including.env) == (["base", "app"], {"A": "from lib"})


@pytest.mark.parametrize("text", ["services: {a: {extends: b}, b: {extends: a}}", "include: [stack.yml, stack.yml]"])
def test_a_circle_is_refused(tmp_path, text):
    with pytest.raises(StowageError, match="in a circle"):
        convert(tmp_path, text)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"cap_add: {list(range(1001))}", "more entries than the limit of 1000"),
        (f"ports: {['1-1000'] * 5}", "more ports than the limit of 4000"),
        (f"x-a: &a {list(range(1000))}\nx-b: [{'*a, ' * 50}]", "more values than the limit of 50,000"),
    ],
    ids=["entries", "ports", "values"],
)
def test_a_stack_past_a_limit_is_refused(tmp_path, keys, message):
    with pytest.raises(StowageError, match=message):
        convert_service(tmp_path, keys)


def test_a_profile_runs_only_when_it_is_active(tmp_path):
    text = "services: {a: {image: x}, b: {image: x, profiles: [debug]}}"
    assert list(convert(tmp_path, text).services) == ["a"]
    assert list(convert(tmp_path, text, environment={"COMPOSE_PROFILES": "debug"}).services) == ["a", "b"]
