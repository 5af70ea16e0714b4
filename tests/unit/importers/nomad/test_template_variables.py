"""Templates and `secret` blocks that only copy stored values into variables."""

import re
import subprocess

import pytest

from stowage.errors import StowageError
from tests.unit.importers.nomad.jobs import Converted, convert, job_text
from tests.unit.importers.nomad.rendering import Pod, helpers, template

RESTART = "templates.stowage.dev/restart-on"
STORED = {
    "var.app": {"user": "me", "db-pass": "p$(user)'\""},
    "vault.kv.data.db": {"password": "v2"},
    "vault.kv.default": {"a": "own"},
    "vault.kv.db": {"password": "v1"},
    "consul.app.level": {"value": "debug"},
}


def env_job(data, more="", **parts):
    return convert(task=template(data, "secrets/env", f"env = true\n{more}"), **parts)


def variables(job, stored=STORED):
    """Work out the task's own variables as the kubelet does."""
    env = {}
    for source in job.container.get("envFrom", ()):
        items = stored[(source.get("secretRef") or source["configMapRef"])["name"]]
        env |= {source.get("prefix", "") + key: value for key, value in items.items()}
    for entry in job.container["env"]:
        if "value" in entry:
            env[entry["name"]] = re.sub(r"\$\$|\$\((.*?)\)", lambda m: env.get(m[1], m[0][-1]), entry["value"])
            continue
        selector = entry["valueFrom"].get("secretKeyRef") or entry["valueFrom"].get("configMapKeyRef")
        if selector and (not selector.get("optional") or selector["key"] in stored.get(selector["name"], ())):
            env[entry["name"]] = stored[selector["name"]][selector["key"]]
    return {name: value for name, value in env.items() if not name.startswith(("NOMAD_", "STOWAGE_"))}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ('{{ with nomadVar "app" }}A={{ .user }}\nB="x {{ .user.Value }}"{{ end }}', {"A": "me", "B": "x me"}),
        ('A={{ index (nomadVar "/app@default") "db-pass" | toJSON }}', {"A": "p$(user)'\""}),
        ('{{ with $v := nomadVar "app" }}A={{ printf "%s@$(x)" $v.user | printf "%q" }}{{ end }}', {"A": "me@$(x)"}),
        ('A={{ (secret "kv/data/db").Data.data.password }}', {"A": "v2"}),
        ('A={{ (secret (printf "kv/%s" (env "NOMAD_NAMESPACE"))).Data.a }}', {"A": "own"}),
        ('{{ with secret "kv/db" }}export A = {{ .Data.password }}{{ end }}', {"A": "v1"}),
        ('A={{ key "app/level" }}\nB=x{{ keyOrDefault "app/no" "$(A)" }}', {"A": "debug", "B": "x$(A)"}),
        ('A={{ keyOrDefault "app/level" "info" }}', {"A": "debug"}),
        ('{{ with nomadVar "app" }}A={{ or .no "d" }}{{ .user | sprig_default "e" }}{{ end }}', {"A": "dme"}),
        ('{{ if keyExists "app/no" }}A={{ key "app/no" }}{{ else }}A=off{{ end }}', {"A": "off"}),
        ('{{ if nomadVarExists "no" }}{{ with nomadVar "no" }}A={{ .a }}{{ end }}{{ end }}', {}),
        (
            '{{ with nomadVar "app" }}{{ if .no }}A={{ .no }}{{ end }}\n{{ with .user }}B={{ . }}{{ end }}{{ end }}',
            {"B": "me"},
        ),
        ('{{ range (nomadVar "app").Tuples }}\n{{ .K }}={{ .V }}\n{{ end }}', STORED["var.app"]),
        (
            '{{ range $k, $v := (secret "kv/db").Data }}\nDB_{{ $k }}={{ $v | toJSON }}\n{{ end }}',
            {"DB_password": "v1"},
        ),
        ('{{ range service "db" }}A={{ .Address }}:{{ .Port }}\n{{ end }}', {"A": "db-for-shop:20000"}),
    ],
)
def test_copied_values_reach_the_task_without_a_helper(data, expected):
    job = env_job(data)
    assert variables(job) == expected
    assert "initContainers" not in job.pod


def test_a_template_with_windows_line_ends_only_copies_too():
    data = r"A=1\r\n{{ range $k, $v := (secret \"kv/db\").Data }}\r\n{{ $k }}={{ $v }}\r\n{{ end }}\r\n"
    job = convert(task=f'template {{\n destination = "secrets/env"\n env = true\n data = "{data}"\n}}')
    assert variables(job) == {"A": "1", "password": "v1"}


def test_a_variable_of_the_task_stays_if_the_path_that_would_replace_it_is_missing():
    data = '{{ if keyExists "app/level" }}A={{ key "app/level" }}{{ end }}'
    job = convert(task='env { A = "own" }\n' + template(data, more="env = true"))
    assert (variables(job), variables(job, {})) == ({"A": "debug"}, {"A": "own"})


def test_the_kubelet_reads_what_only_the_pod_can_compute_from_a_file(tmp_path, monkeypatch):
    data = '{{ if keyExists "on" }}ON=1{{ end }}\nURL=x:{{ (nomadVar "app").user | urlquery }}'
    job = env_job(data + '{{ env "NOMAD_ALLOC_INDEX" | len }}')
    pod = Pod(job, tmp_path, monkeypatch, index="0")
    pod.store("var.app", {"user": "a b/"})

    assert pod.start()

    selectors = [each["valueFrom"]["fileKeyRef"] for each in job.container["env"] if "fileKeyRef" in str(each)]
    assert [each["key"] for each in selectors] == ["ON", "URL"]
    assert pod.read(f"{selectors[0]['volumeName']}/{selectors[0]['path']}") == "URL='x:a+b%2F1'\n"
    assert "Kubernetes 1.35" in job.warnings


def test_a_task_that_starts_with_a_shell_reads_computed_variables_itself(tmp_path, monkeypatch):
    data = 'ID={{ env "NOMAD_ALLOC_INDEX" | parseInt | add 1 }}\nA={{ key "a" | toUpper | toJSON }}'
    job = env_job(data, config='command = "sh"\n args = ["-c", "printenv ID A"]')
    pod = Pod(job, tmp_path, monkeypatch, index="2")
    pod.store("consul.a", {"value": "'; exit 1 #$(id)"})
    assert pod.start()

    command = [word.replace("/secrets", f"{tmp_path}/nomad-secrets/app/secrets") for word in job.args]

    assert subprocess.run(command, capture_output=True, text=True).stdout == "3\n'; EXIT 1 #$(ID)\n"
    assert "1.35" not in job.warnings


@pytest.mark.parametrize(
    "data", ['{{ key "a" }}', '{{ range $k, $v := nomadVar "a" }}{{ toLower $k }}={{ $v }}\n{{ end }}']
)
def test_variables_whose_names_are_stored_need_a_known_command_if_the_pod_computes_them(data):
    data += "\nID={{ sprig_uuidv4 }}"
    with pytest.raises(StowageError, match="names of some variables are known only in the pod"):
        env_job(data)
    assert "set -a" in env_job(data, config='args = ["sh", "/start"]').args[2]
    assert "launch.py" in str(env_job(data, config='entrypoint = ["/start"]').args)


def test_the_file_of_an_env_template_is_written_only_if_the_job_names_it():
    assert not helpers(env_job('A={{ key "a" }}'))
    assert helpers(env_job('A={{ key "a" }}', config='args = ["--env-file=/secrets/env"]'))
    assert helpers(env_job('A={{ key "a" }}', config='volumes = ["secrets:/run/app"]'))


def test_one_command_supplies_all_the_items_that_a_job_reads_from_a_path():
    first, second = ('{{ with nomadVar "my app" }}' + text + "{{ end }}" for text in ("A={{ .a }}", "{{ .b }}"))
    job = convert(job='namespace = "shop"', task=template(first, "local/a", "env = true") + template(second))
    assert job.warnings.count("stowage var put") == 1
    assert "`stowage var put -n shop 'my app' a=... b=...`" in job.warnings


@pytest.mark.parametrize(
    ("more", "job", "restarts"),
    [("", "", True), ('change_mode = "noop"', "", False), ("once = true", "", False), ("", 'type = "batch"', False)],
)
def test_a_rotation_restarts_a_service_job_unless_its_template_says_otherwise(more, job, restarts):
    annotations = env_job('A={{ key "a" }}{{ (nomadVar "b").c }}', more, job=job).annotations
    assert annotations.get(RESTART) == ("configmap/consul.a secret/var.b" if restarts else None)


def test_a_secret_block_fills_variables_and_arguments():
    block = 'secret "db" {\n provider = "vault"\n path = "kv/${NOMAD_GROUP_NAME}"\n config { engine = "kv" }\n}'
    text = job_text(group=block, task='env { A = "x${secret.db.password}" }', config='args = ["${secret.db.password}"]')
    job = Converted(text)
    assert variables(job, {"vault.kv.web": {"password": "p"}}) == {"A": "xp"}
    assert job.args == ["<vault.kv.web/password>"]
    assert "stowage var put --store vault kv/web password=..." in job.warnings
    with pytest.raises(StowageError, match="refers to no secret block"):
        convert(task='env { A = "${secret.db.password}" }')


def test_a_vault_block_is_reported_only_if_the_task_seems_to_use_its_token():
    assert "VAULT_TOKEN" in convert(task="vault {}").warnings
    assert "VAULT_TOKEN" in convert(job="vault {}", config='args = ["--token-file=/secrets/vault_token"]').warnings
    assert "VAULT_TOKEN" not in convert(task="vault {}\n" + template('{{ (secret "a").Data.b }}')).warnings


def test_with_allow_partial_only_the_line_that_cannot_be_rendered_is_left_out():
    data = '{{ with nomadVar "app" }}\nA={{ .user }}\nB={{ plugin "x" .user }}\nC=c\n{{ end }}'
    with pytest.raises(StowageError, match=r"uses plugin.*on its line 3"):
        env_job(data)
    assert variables(env_job(data, allow_partial=True)) == {"A": "me", "C": "c"}
