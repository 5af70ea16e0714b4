"""Variables that a template computes, for tasks that do not start with a shell."""

import subprocess
from pathlib import Path

import pytest

from stowage.helper.rendering import launch
from stowage.helper.volumes.tools import copy_tools
from stowage.importers.secrets.computed import READY_KEY, computations_of
from stowage.operations.errors import InvalidInput, NotFound
from stowage.operations.secrets.computing import compute
from tests.unit.importers.nomad.jobs import convert
from tests.unit.importers.nomad.rendering import Pod, template
from tests.unit.importers.nomad.test_template_variables import env_job, variables

PASSWORD = '(nomadVar "app").password'
STORED = {"secret/var.app": {"password": b"a b'/", "user": b"me"}}
INDEX = '(env "NOMAD_ALLOC_INDEX")'


def computed_variables(job):
    """Compute the Secret, and work out the task's variables from it. The pod's index is 3."""
    [computation] = computations_of(job.group["template"])
    items = {key: value.decode() for key, value in compute(computation, STORED).items()}
    for entry in job.container["env"]:
        if entry["name"] == "NOMAD_ALLOC_INDEX":
            entry["value"] = "3"
    return variables(job, {computation.secret: items})


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (f"A=x:{{{{ {PASSWORD} | urlquery }}}}\nB=db.service.consul", {"A": "x:a+b%27%2F", "B": "db"}),
        (f"A={{{{ {PASSWORD} | toUpper | toJSON }}}}", {"A": "A B'/"}),
        (
            f'{{{{ if eq {PASSWORD} "" }}}}A=1\n{{{{ else }}}}B=2\n{{{{ end }}}}C={{{{ {INDEX} }}}}',
            {"B": "2", "C": "3"},
        ),
        (f'A={{{{ printf "%s-%s" {INDEX} ({PASSWORD} | urlquery) | toJSON }}}}', {"A": "3-a+b%27%2F"}),
        (
            f'{{{{ range service "db" }}}}A={{{{ len {PASSWORD} }}}}@{{{{ .Address }}}}:{{{{ .Port }}}}{{{{ end }}}}',
            {"A": "5@db-for-shop:20000"},
        ),
        (
            '{{ range $k, $v := nomadVar "app" }}{{ toTitle $k }}={{ len $v }}\n{{ end }}',
            {"Password": "5", "User": "2"},
        ),
    ],
)
def test_with_the_entry_point_of_its_image_a_task_gets_variables_from_a_computed_secret(data, expected):
    job = env_job(data)
    assert computed_variables(job) == expected
    assert not {"command", "args", "initContainers"} & {*job.container, *job.pod}


def test_a_variable_of_the_task_stays_unless_the_template_sets_it():
    data = f'{{{{ if eq {PASSWORD} "" }}}}A=1{{{{ else }}}}B=2{{{{ end }}}}'
    job = convert(task='env {\n A = "own"\n B = "own"\n}\n' + template(data, more="env = true"))
    assert computed_variables(job) == {"A": "own", "B": "2"}


def test_a_pod_waits_for_its_computed_secret_and_an_error_shows_no_value():
    job = env_job(f"A={{{{ {PASSWORD} | toUpper }}}}")
    [computation] = computations_of(job.group["template"])
    [ready] = [each["valueFrom"]["secretKeyRef"] for each in job.container["env"] if each["name"] == READY_KEY]
    assert ready == {"name": computation.secret, "key": READY_KEY}
    with pytest.raises(NotFound, match="waiting for app"):
        compute(computation, {})
    with pytest.raises(InvalidInput, match=r"^line 1 of the result is not NAME=VALUE$"):
        compute(computation, STORED)


@pytest.mark.parametrize(
    ("line", "is_faulty"), [("B='x", True), ("oops", True), ("# it's fine", False), ("B=1", False)]
)
def test_a_line_that_can_never_be_read_is_reported_before_anything_is_computed(line, is_faulty):
    job = env_job(f"A={{{{ if eq {PASSWORD} `` }}}}x\n{{{{ else }}}}y\n{{{{ end }}}}\n{line}")
    assert ("not NAME=VALUE" in job.warnings, "its line 4 is" in job.warnings) == (is_faulty, is_faulty)


def test_a_computation_reads_nothing_of_the_machine(monkeypatch):
    monkeypatch.setenv("TOKEN", "mine")
    [computation] = computations_of(env_job(f"A={{{{ len {PASSWORD} }}}}").group["template"])
    assert compute(computation.model_copy(update={"text": 'A={{ env "TOKEN" }}'}), {})["A"] == b""
    with pytest.raises(InvalidInput):
        compute(computation.model_copy(update={"text": f'A={{{{ file "{__file__}" | len }}}}'}), {})


@pytest.mark.parametrize(
    "data",
    [
        f"A={{{{ {INDEX} | parseInt | add 1 }}}}",
        '{{ if env "meta.rack" }}A=1{{ end }}',
        f'{{{{ if eq {PASSWORD} "" }}}}A={{{{ {INDEX} }}}}{{{{ end }}}}',
        f'{{{{ $a := {INDEX} }}}}{{{{ if eq {PASSWORD} "" }}}}{{{{ $a = 1 }}}}{{{{ end }}}}A={{{{ $a }}}}',
        f'A={{{{ {INDEX} }}}}\n{{{{ if eq {PASSWORD} "" }}}}A=1{{{{ end }}}}',
        f'{{{{ scratch.Set "a" {INDEX} }}}}A={{{{ len {PASSWORD} }}}}{{{{ scratch.Get "a" }}}}',
        f'A={{{{ key (print "hosts/" {INDEX}) }}}}',
        "A={{ sprig_uuidv4 }}",
        'A={{ file "local/a" }}',
    ],
)
def test_what_only_the_pod_can_compute_needs_the_entry_point_or_a_newer_kubelet(data):
    job = env_job(data)
    assert not list(computations_of(job.group["template"]))
    assert "name the image's ENTRYPOINT in entrypoint" in job.warnings
    named = env_job(data, config='entrypoint = ["/app"]')
    assert "fileKeyRef" not in str(named.pod)
    assert "ENTRYPOINT" not in named.warnings


def test_the_launcher_starts_the_command_and_its_check_with_the_variables_and_nothing_else(tmp_path, monkeypatch):
    data = f"A={{{{ {PASSWORD} | toUpper | toJSON }}}}\n{{{{ if eq {INDEX} `0` }}}}B=first{{{{ end }}}}"
    check = 'service {\n check {\n type = "script"\n command = "env"\n interval = "5s"\n timeout = "1s"\n}\n}\n'
    job = convert(
        task='env {\n A = "own"\n B = "own"\n}\n' + check + template(data, more="env = true"),
        config='entrypoint = ["printf", "%s|"]\n args = ["${A}", "${B}", "${PATH}", "$(A)"]',
    )
    pod = Pod(job, tmp_path, monkeypatch, index="2")
    pod.store("var.app", {"password": "'\n$(id)"})
    assert pod.start()
    copy_tools(tmp_path / "tools", Path(launch.__file__))

    def output(words):
        words = (word.replace("/secrets", f"{tmp_path}/nomad-secrets/app/secrets") for word in words)
        words = [word.replace("/.stowage-launcher", f"{tmp_path}/tools") for word in words]
        return subprocess.run(words, env={"PATH": "/bin", "B": "own"}, capture_output=True, text=True).stdout

    assert output(job.args) == "'\n$(ID)|own|${PATH}|$(A)|"
    assert output(job.container["readinessProbe"]["exec"]["command"]) == "PATH=/bin\nB=own\nA='\n$(ID)\n"


def test_an_error_does_not_quote_a_stored_value():
    data = f'{{{{ if eq (len {PASSWORD}) 9 }}}}{{{{ sprig_fail (print "bad: " {PASSWORD}) }}}}{{{{ end }}}}A=1'
    [computation] = computations_of(env_job(data).group["template"])
    with pytest.raises(InvalidInput, match=r"^bad: \(hidden\)$"):
        compute(computation, {"secret/var.app": {"password": b"hunter222"}})
