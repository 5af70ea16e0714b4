import json

import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stowage.cli.main import exit_code
from stowage.cli.render.manifests import to_yaml
from stowage.importers.yaml_input import parse_documents, plain


def test_manifests_go_to_standard_output_and_warnings_to_standard_error(tmp_path, capsys):
    (stack := tmp_path / "stack").write_text("services: {web: {image: 'nginx:$TAG', ports: ['80:80']}}")
    assert exit_code(["convert", str(stack), "--var", "TAG=1", "-n", "shop"]) == 0
    printed = capsys.readouterr()
    objects = list(yaml.safe_load_all(printed.out))
    assert objects[0]["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:1"
    assert [each["metadata"]["namespace"] for each in objects] == ["shop"] * 3
    assert printed.err.startswith(f"Warning: {stack}:1: services.web.ports: port 80")

    (converted := tmp_path / "converted").write_text(printed.out)
    assert exit_code(["convert", str(converted), "-o", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["items"] == objects


def test_text_that_kubectl_would_take_for_something_else_is_quoted():
    assert to_yaml([{"a": ["y", "1e3", "0o17", "089"]}]) == 'a:\n- "y"\n- "1e3"\n- "0o17"\n- "089"\n'


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=["Cs"])) | st.text("a \n\r\t#:1e."))
@example("\x1b[31m\u2028\x85")
def test_any_text_is_printed_harmlessly_and_reads_back_unchanged(text):
    printed = to_yaml([{"value": text}])
    assert printed.replace("\n", "").isprintable()
    assert plain(parse_documents(printed, "f")) == [{"value": text}]


def test_a_stack_is_never_deployed_with_a_stand_in_for_an_image(tmp_path, capsys):
    (stack := tmp_path / "stack").write_text("services: {web: {image: 'nginx:'}}")
    nowhere = str(tmp_path / "no-kubeconfig")
    assert exit_code(["stack", "deploy", "-c", str(stack), "--allow-partial", "--kubeconfig", nowhere, "shop"]) == 1
    assert "web has no image, so nothing is deployed" in capsys.readouterr().err
