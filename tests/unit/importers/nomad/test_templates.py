import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.errors import StowageError
from stowage.helper.rendering.spec import Template
from stowage.importers.nomad.hcl.values import Budget
from stowage.importers.nomad.pod.template_survey import Subject, Survey, live_list
from stowage.templating.go_template import NotRenderable
from tests.unit.importers.nomad.jobs import convert, other_task, started
from tests.unit.importers.nomad.rendering import template

seeded = settings(derandomize=True, deadline=None, max_examples=400, database=None)


def rendered(text):
    return Survey(Subject(text, ("{{", "}}"), {"A": "a,b", "N": "7"}.get), Budget()).outcome(live_list).text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x {{- env "A" -}}\n y{{/* }} */}}{{- /* c */ -}} z', "xa,byz"),
        ('{{ or (env "UNSET") "}}" }} {{ envOrDefault "N" "1" }} {{ `{{` }}', "}} 7 {{"),
        ('{{ range $i, $s := env "A" | split "," }}{{ $i }}{{ . | toUpper }}{{ end }}', "0A1B"),
        ('{{ if eq (env "N") "1" }}a{{ else if env "A" }}b{{ else }}c{{ end }}!', "b!"),
        ('{{ $n := env "N" | parseInt }}{{ with 1 }}{{ $n = subtract . $n }}{{ end }}{{ printf "%03d" $n }}', "006"),
        ('{{ with env "UNSET" }}a{{ else }}b{{ end }}{{ range loop 2 }}{{.}}{{ end }}{{ 7 | divide 2 }}', "b013"),
        ('{{ if false }}{{ key "a" }}{{ end }}{{ env "A" | toJSON }}', '"a,b"'),
        ('{{ env "A" | regexReplaceAll "(.),(.)" "$2 $1" | toTitle }}{{ "x\\n\\ny" | indent 1 }}', "B A x\n\n y"),
        ('{{ range $k, $v := parseJSON `{"b":{"n":2},"a":{"n":1}}` }}{{ $k }}{{ $v.n }}{{ end }}', "a1b2"),
        ('{{ env "UNSET" | sprig_default "d" }}{{ env "N" | parseInt | minimum 3 | maximum 1 }}', "d3"),
    ],
)
def test_a_template_is_rendered_as_go_renders_it(text, expected):
    assert rendered(text) == expected


WORDS = '{{ }} - ( ) | $x := = . , if else end range with env "A" 1 2.5 nil true loop add printf index len join eq'


@seeded
@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=5), max_size=4))
def test_any_actions_give_text_or_a_reason(actions):
    try:
        outcome = rendered("".join("{{ " + " ".join(words) + " }}" for words in actions))
    except (ValueError, NotRenderable) as error:
        outcome = error.args[0]
    assert isinstance(outcome, str)


READING = '(nomadVar "a")|(secret "b").Data|(key "c")|(ls "d")|(service "e")|(env "meta.f")|'
READING += '(keyExists "g")|.|.data|.K|$x|"s"|1'
USING = (
    "if|with|range|range $x :=|$x =|index|or|len|toJSON|toUpper|printf|key|nomadVar|service|sprig_default|sprig_set|"
)


@settings(seeded, max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(USING.split("|")), st.lists(st.sampled_from(READING.split("|")), min_size=1, max_size=2)
        ),
        max_size=4,
    ),
    st.booleans(),
)
def test_no_stand_in_for_a_runtime_value_reaches_the_manifest(actions, is_env):
    ends = "".join("{{ end }}" for word, _ in actions if word.startswith(("if", "with", "range")))
    data = "{{ $x := 0 }}" + "".join(f"\nA={{{{ {word} {' '.join(values)} }}}}" for word, values in actions) + ends
    job = convert(task=template(data, more=f"env = {str(is_env).lower()}"), allow_partial=True)
    assert not re.search(r"\\x00|\\x1e|unknown|each (name|value)|(first|other)\.stowage", str(job.objects))


def test_a_fixed_template_lives_in_the_spec_and_shows_wherever_its_folder_is_mounted():
    job = convert(
        task=template('[[ env "NOMAD_JOB_NAME" ]] {{ $(X) }}', more='left_delimiter = "[["\n right_delimiter = "]]"'),
        config='volumes = ["local:/etc/app", "local/app.conf:/app.conf"]',
    )
    assert {job.file(path) for path in ("/local/app.conf", "/etc/app/app.conf", "/app.conf")} == {"shop {{ $(X) }}\n"}
    assert len(job.volumes["inline-files"]["downwardAPI"]["items"]) == 1


def test_a_template_in_alloc_reaches_the_other_tasks():
    job = convert(group=other_task("reader"), task=template("a", "${NOMAD_ALLOC_DIR}/data/x", 'perms = "755"'))
    assert (job.container["name"], job.file("/alloc/data/x")) == ("reader", "a\n")
    assert Template.from_argument(job.pod["initContainers"][0]["args"][0]).mode == 0o755


def test_an_env_template_sets_variables_over_those_of_the_task():
    data = (
        '# note\nexport A = "x\\n\\"y\\"" # note\nB=\'$(A) #\'\nC={{ env "NOMAD_ALLOC_INDEX" }}-{{ env "meta.r" }}\nD='
    )
    job = convert(task='env { A = "old" }\n' + template(data, more="env = true"), config='args = ["${B}"]')
    assert [job.env[name] for name in "ABCD"] == ['x\n"y"', "$(A) #", "<stowage.dev/index>-<meta.r>", ""]
    assert job.args == ["$(A) #"]


def test_a_template_with_values_of_the_running_pod_is_written_by_an_init_container(tmp_path):
    data = '{{ env "NOMAD_ALLOC_INDEX" }} $(HOME) `id` $$ \'" %s \\n *'
    owner = f'perms = "640"\n uid = {os.getuid()}\n gid = {os.getgid()}'
    job = convert(task=template(data, "local/a b/c", owner), environment={"STOWAGE_HELPER_IMAGE": "shell:1"})
    [writer] = job.pod["initContainers"]
    env, command = started(writer, job.annotations)

    command = [word.replace("/nomad-alloc", str(tmp_path)) for word in command]
    subprocess.run(command, env=env | {"PATH": os.environ["PATH"]}, check=True)

    file = tmp_path / job.mounts["/local"]["subPath"] / "a b/c"
    assert file.read_text() == "<stowage.dev/index> $(HOME) `id` $$ '\" %s \\n *\n"
    assert (file.stat().st_mode & 0o777, writer["image"]) == (0o640, "shell:1")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("{{ range services }}{{ .Name }}{{ end }}", "lists the whole catalog (services)"),
        ('{{ key (env "meta.rack") }}', "a path that is computed from its start"),
        ('{{ plugin "x" }}', "uses plugin"),
        ('{{ parseJSON `["\\u0000"]` }}', "parseJSON gives a NUL"),
        ("{{ parseJSON `" + "[" * 9000 + "` }}", "not JSON, or is nested too deeply"),
        ("{{ if true }}", "if has no end"),
        ("a" * 250_000, "limit of 240 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_template_that_cannot_be_rendered_is_reported_and_not_mounted(data, message):
    parts = {"task": template(data), "config": 'volumes = ["local/app.conf:/app.conf"]'}
    with pytest.raises(StowageError, match="--allow-partial"):
        convert(**parts)
    job = convert(**parts, allow_partial=True)
    assert message in job.warnings
    assert "/app.conf" not in job.mounts


@pytest.mark.parametrize("data", ["{{ range loop 9999 }}" * 3 + "{{ end }}" * 3, "{{ " + "(" * 999 + " }}"])
def test_a_runaway_template_is_refused(data):
    with pytest.raises(StowageError, match="limit of"):
        convert(task=template(data), allow_partial=True)


def test_a_template_cannot_leave_the_allocations_directory():
    with pytest.raises(StowageError, match="leads out of the task's directory"):
        convert(task=template("a", "../../etc/passwd"))


def test_a_template_in_the_secrets_folder_is_said_to_be_no_secret():
    assert "keep passwords in a Secret" in convert(task=template("A=b", "secrets/env")).warnings
    assert "Secret" not in convert(task=template("A=b")).warnings


def test_a_template_that_reads_one_of_nomads_variables_that_is_not_set_says_so():
    job = convert(task=template('{{ env "NOMAD_CPU_CORES" }}{{ env "NOMAD_META_optional" }}'))
    assert "NOMAD_CPU_CORES is not set" in job.warnings
    assert "optional" not in job.warnings
