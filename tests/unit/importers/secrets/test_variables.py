"""`--secret-var`: containers get exactly the values that they would get without it, and only Secrets hold them."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stowage.errors import StowageError
from stowage.importers.findings import Code
from stowage.importers.load import Source, convert_sources, with_routes
from stowage.importers.options import ImportOptions, RouteOptions
from tests.unit.importers.nomad.jobs import job_text

VALUE = "hunter2-Zq"
DECLARED = 'variable "PW" {}'


def stack(keys, top=""):
    return f"services:\n  app: {{image: busybox, {keys}}}\n{top}"


def job(top=DECLARED, **parts):
    return job_text(top=top, **parts)


def template(data, more=""):
    return f'template {{\n destination = "secrets/file"\n {more}\n data = <<EOF\n{data}\nEOF\n}}'


def convert(text, value=VALUE, secret=("PW",), **options):
    options = {"variables": {"PW": value}, "secret_variables": secret} | options
    return convert_sources([Source(Path("file"), text)], ImportOptions(**options))


def error_of(text, value=VALUE, **options):
    with pytest.raises(StowageError) as raised:
        convert(text, value, **options)
    assert "hunter2" not in str(raised.value).lower()
    assert "stowagemask" not in str(raised.value)
    return str(raised.value)


def secrets_of(imported):
    secrets = (each for each in imported.objects if each["kind"] == "Secret")
    return {each["metadata"]["name"]: base64.b64decode(each["data"]["value"]).decode() for each in secrets}


def public(imported):
    return json.dumps([each["metadata"] if each["kind"] == "Secret" else each for each in imported.objects])


def template_of(imported):
    spec = next(each["spec"] for each in imported.objects if each["apiVersion"].startswith("stowage.dev"))
    return spec.get("groups", [spec])[0]["template"]


def container_of(imported):
    return template_of(imported)["spec"]["containers"][0]


def expand(text, env):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)


def environment(container, secrets):
    env = {}
    for entry in container.get("env", ()):
        source = entry.get("valueFrom", {})
        if "secretKeyRef" in source:
            env[entry["name"]] = secrets[source["secretKeyRef"]["name"]]
        else:
            env[entry["name"]] = str(source) if source else expand(entry["value"], env)
    return env


def running(imported):
    """Return the variables, command line and files that the kubelet would give each container."""
    secrets, pod, found = secrets_of(imported), template_of(imported), []
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
        env, files = environment(container, secrets), {}
        for mount in container.get("volumeMounts", ()):
            if source := volumes[mount["name"]].get("secret"):
                files[mount["mountPath"]] = secrets[source["secretName"]], source["items"][0].get("mode")
            elif source := volumes[mount["name"]].get("downwardAPI"):
                (item,) = [each for each in source["items"] if each["path"] == mount["subPath"]]
                content = pod["metadata"]["annotations"][f"files.stowage.dev/{item['path']}"]
                files[mount["mountPath"]] = content, item.get("mode")
        words = [expand(word, env) for word in container.get("command", []) + container.get("args", [])]
        found.append(({name: text for name, text in env.items() if not name.startswith("STOWAGE_SEC")}, words, files))
    return found


CARRIED = {
    "a whole variable": stack('environment: {A: "${PW}"}'),
    "a list item": stack('environment: ["A=$PW", "B=$$PW $$(A)"]'),
    "a variable that is passed on": stack("environment: [PW]"),
    "a URL with a placeholder": stack('environment: {A: "pg://u:${PW:-x}@{{.Node.Hostname}}/$$${PW:?}"}'),
    "a name that a helper variable wants": stack('environment: {STOWAGE_SECRET_PW: x, A: "a${PW}"}'),
    "a command and an entrypoint": stack('command: ["-p", "${PW}"], entrypoint: ["run", "--pw=${PW}"]'),
    "an inline config": stack(
        "configs: [a, {source: b, mode: 0400}]", 'configs: {a: {content: x}, b: {content: "p=${PW}"}}'
    ),
    "a config from the environment": stack("configs: [a]", "configs: {a: {environment: PW}}"),
    "a secret's content": stack("secrets: [a]", 'secrets: {a: {content: "p=${PW}"}}'),
    "a task's variables": job(task='env {\n A = var.PW\n B = "u:${var.PW}@${NOMAD_ALLOC_ID}"\n C = "${A}!"\n}'),
    "arguments": job(config='args = ["--pw=${var.PW}", "${A}"]', task="env { A = var.PW }"),
    "meta and locals": job(f'{DECLARED}\nlocals {{ u = "a:${{var.PW}}" }}', job="meta { url = local.u }"),
    "functions": job(task="env {\n A = upper(var.PW)\n B = base64encode(var.PW)\n C = jsonencode({a = var.PW})\n}"),
    "a condition": job(task='env { A = var.PW == "x" ? "same" : strrev(var.PW) }'),
    "a template": job(task="env { A = var.PW }\n" + template('a={{ env "A" }} b={{ env "A" | toUpper }}')),
    "a template with an owner": job(task="env { A = var.PW }\n" + template('{{ env "A" }}', "uid = 7")),
}


@pytest.mark.parametrize("text", CARRIED.values(), ids=CARRIED)
def test_only_secrets_hold_the_value_and_a_new_one_changes_the_template(text):
    hidden = convert(text)

    assert running(hidden) == running(convert(text, secret=()))
    assert "hunter2" not in (public(hidden) + str(hidden.findings)).lower()
    assert "stowagemask" not in str(hidden).lower() + str(secrets_of(hidden)).lower()
    assert template_of(hidden) != template_of(convert(text, "another"))
    assert not [each for each in hidden.findings if "in clear" in each.what]


@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from(sorted(CARRIED)),
    st.lists(st.sampled_from([*"a$()'\"\\ #=\né", "$(A)", "{"]), min_size=1, max_size=6),
)
def test_a_container_gets_any_value_exactly(case, pieces):
    value = "".join(pieces)

    assert running(convert(CARRIED[case], value)) == running(convert(CARRIED[case], value, secret=()))


@pytest.mark.parametrize("value", ["hunter2", "hunter2 b", "'hunter2' #c", 'hunter2"x"', "hunter2\\n"])
@pytest.mark.parametrize(
    "text",
    [stack('command: "run -p ${PW} last"'), job(task=template("A=${var.PW}\nB=plain", "env = true"))],
    ids=["a command line", "an env template"],
)
def test_a_value_that_is_parsed_again_arrives_as_it_would_have(text, value):
    hidden = convert(text, value)

    assert running(hidden) == running(convert(text, value, secret=()))
    assert "hunter2" not in public(hidden)


def test_a_value_arrives_by_reference_from_one_secret_of_its_workload():
    imported = convert(stack('environment: {A: "${PW}", URL: "pg://u:${PW}@db"}'), stack="shop", namespace="home")

    secret = imported.objects[0]
    source = {"secretKeyRef": {"name": secret["metadata"]["name"], "key": "value"}}
    assert container_of(imported)["env"] == [
        {"name": "STOWAGE_SECRET_PW", "valueFrom": source},
        {"name": "A", "valueFrom": source},
        {"name": "URL", "value": "pg://u:$(STOWAGE_SECRET_PW)@db"},
    ]
    assert re.fullmatch("app-pw-[0-9a-f]{8}", secret["metadata"]["name"])
    assert (secret["immutable"], secret["metadata"]["namespace"]) == (True, "home")
    labels = {key.removeprefix("stowage.dev/"): value for key, value in secret["metadata"]["labels"].items()}
    assert labels == {"secret": "PW", "workload": "app", "kind": "Service", "stack": "shop"}


def test_a_secret_is_in_the_namespace_of_its_job():
    imported = convert(job(job='namespace = "billing"', task="env { A = var.PW }"))

    assert {each["metadata"]["namespace"] for each in imported.objects} == {"billing"}


def test_a_check_and_a_hook_read_their_script_from_a_variable():
    keys = (
        """healthcheck: {test: "echo '${PW}' $$((1+2))"}, pre_stop: [{command: [sh, -c, "echo 'b${PW}' $$(echo c)"]}]"""
    )
    imported = convert(stack(keys), "hunter2 $(x) $$")
    container = container_of(imported)
    env = environment(container, secrets_of(imported))

    def output(command):
        return subprocess.run(command, env=env | {"PATH": os.defpath}, capture_output=True, text=True).stdout

    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert output([expand(word, {}) for word in container[probe]["exec"]["command"]]) == "hunter2 $(x) $$ 3\n"
    assert output(container["lifecycle"]["preStop"]["exec"]["command"]) == "bhunter2 $(x) $$ c\n"
    assert "hunter2" not in public(imported)


@pytest.mark.parametrize("allow_partial", [False, True])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('services: {app: {image: "app:${PW}"}}', "in spec.template.spec.containers[0].image of the Service app"),
        (stack('labels: {a: "${PW}"}'), "in spec.template.metadata.labels.a"),
        (stack('environment: ["${PW}=x"]'), "env[0].name"),
        (stack('healthcheck: {test: [CMD, check, "${PW}"]}'), "as with CMD-SHELL"),
        (stack('deploy: {replicas: "${PW}"}'), "not '${PW}'"),
        (stack("secrets: [a]", 'secrets: {a: {name: "${PW}", content: x}}'), "of the Secret ${PW}"),
        (stack('deploy: {labels: {traefik.http.routers.a.rule: "Host(`${PW}`)"}}'), "PW cannot be kept in a Secret"),
        (job(config="work_dir = upper(var.PW)"), "containers[0].workingDir of the Job shop"),
        (job(config="labels { a = md5(var.PW) }"), "metadata.annotations.a"),
        (job(group="count = strlen(var.PW)"), "spec.replicas"),
    ],
)
def test_a_value_that_no_secret_can_carry_is_an_error_that_does_not_show_it(text, cause, allow_partial):
    assert cause in error_of(text, allow_partial=allow_partial)


def test_a_function_that_needs_the_real_value_is_named():
    message = error_of(job(task="env { A = jsondecode(var.PW).a }"), '{"a": "hunter2"}')

    assert "PW cannot be kept in a Secret: the conversion needs its value: file:12: jsondecode()" in message


def test_an_error_that_only_the_real_value_causes_gives_its_line():
    assert error_of(stack('command: "run ${PW}"'), "hunter2'").startswith("file:2: the value of PW does not convert")


def test_an_error_that_has_nothing_to_do_with_the_value_stays_as_it_is():
    text = stack('environment: [PW], tty: "maybe"')

    assert error_of(text) == error_of(text, secret=())


def test_a_finding_about_the_value_keeps_its_code_but_not_its_words():
    imported = convert(job(task="env { A = var.PW }"), "hunter2.query.consul")

    assert [each.code for each in imported.findings] == [Code.NAME]
    assert "hunter2" not in str(imported.findings)


def test_a_name_that_no_file_uses_is_an_error_unless_it_is_only_in_the_settings():
    text = stack('environment: {A: "${PASSWORD:-x}"}')

    assert "PASWORD: no file uses such a variable; did you mean" in error_of(text, secret=("PASWORD",))
    assert "takes a name without a value" in error_of(text, secret=("PASSWORD=hunter2",))
    assert list(secrets_of(convert(text, secret=("PASSWORD",))).values()) == ["x"]
    assert not secrets_of(convert(text, secret=("OTHER",), only_in_settings=frozenset(["secret-var"])))


def test_a_value_is_followed_through_an_env_file_that_can_be_read_only_once():
    reader, writer = os.pipe()
    os.write(writer, b"PW=hunter2\nURL=pg://u:${PW}@db\n")
    os.close(writer)

    imported = convert(stack("environment: [URL]"), variables={}, env_files=(Path(f"/dev/fd/{reader}"),))

    os.close(reader)
    assert running(imported)[0][0] == {"URL": "pg://u:hunter2@db"}
    assert "hunter2" not in public(imported)


def test_a_variable_of_a_services_env_file_can_be_kept_too(tmp_path):
    (tmp_path / "app.env").write_text("DB_PASSWORD=hunter2\nMODE=fast\n")
    text = stack(f"env_file: {tmp_path}/app.env")

    assert "--secret-var DB_PASSWORD" in convert(text, secret=()).warnings[0]
    assert list(secrets_of(convert(text, secret=("DB_PASSWORD",))).values()) == ["hunter2"]


@pytest.mark.parametrize(
    ("kind", "value", "use"),
    [
        ("string", "hunter2", "var.PW"),
        ("number", "4711", "var.PW"),
        ("map(list(string))", '{a=["hunter2"]}', "var.PW.a[0]"),
    ],
)
def test_a_sensitive_variable_needs_no_flag(kind, value, use):
    text = job(f'variable "PW" {{\n type = {kind}\n sensitive = true\n}}', task=f"env {{ A = {use} }}")

    imported = convert(text, value, secret=())

    (kept,) = secrets_of(imported).values()
    assert kept in ("hunter2", "4711")
    assert kept not in public(imported)
    assert running(imported)[0][0]["A"] == kept


def test_a_validation_tests_the_real_value_and_does_not_print_it():
    rule = 'validation {\n condition = strlen(var.PW) == 8\n error_message = "${var.PW} is too short"\n}'
    text = job(f'variable "PW" {{\n {rule}\n}}', task="env { A = var.PW }")

    assert list(secrets_of(convert(text, "hunter22")).values()) == ["hunter22"]
    assert "variable PW: ${PW} is too short" in error_of(text, "hunter2")
    assert "not a valid expression" in error_of(job('variable "PW" { type = list(string) }'), "[a hunter2]")


def test_the_source_of_a_secret_needs_no_flag_and_never_stops_a_stack_that_converted():
    top = "secrets: {a: {environment: PW}, b: {environment: TAG}}"
    text = stack('secrets: [a, b], environment: [PW], working_dir: "/${TAG}"', top)

    imported = convert(text, secret=(), variables={"PW": VALUE, "TAG": "v7"})

    assert VALUE not in public(imported)
    assert running(imported)[0][0] == {"PW": VALUE}
    assert container_of(imported)["workingDir"] == "/v7"
    (note,) = imported.findings
    assert (note.code, "TAG is the source of a secret, but its value is also written" in note.what) == (Code.NOTE, True)


@pytest.mark.parametrize(
    ("keys", "name", "warns"),
    [
        *[('command: ["${NAME}"]', name, True) for name in ("DB_PASSWORD", "apiKey", "GH_TOKEN", "SECRET_KEY_BASE")],
        *[('command: ["${NAME}"]', name, False) for name in ("PASSWORD_FILE", "SSH_PUBLIC_KEY", "MONKEY", "BYPASS")],
        ('environment: {POSTGRES_PASSWORD: "${NAME}"}', "DB", True),
        ('deploy: {labels: {traefik.http.middlewares.a.headers.customRequestHeaders.A: "${NAME}"}}', "TOKEN", True),
        ('x-unused: "${NAME}"', "PASSWORD", False),
    ],
)
def test_a_password_in_clear_gets_a_note_that_names_the_flag(keys, name, warns):
    imported = convert(stack(keys.replace("NAME", name)), secret=(), variables={name: VALUE})

    note = (Code.NOTE, f"the value of {name} is written in clear", f"--secret-var {name} keeps it in a Secret")
    assert [(each.code, each.what, each.fix) for each in imported.findings if name in each.what] == [note] * warns


def test_a_jobs_password_in_clear_gets_the_note_too():
    assert "--secret-var PW" in convert(job(task="env { A = var.PW }"), secret=()).warnings[0]


@pytest.mark.parametrize("form", ["traefik", "ingress", "gateway"])
def test_the_users_of_a_middleware_reach_only_the_routes_secret(form):
    labels = [
        "traefik.http.routers.a.rule=Host(`a.example`)",
        "traefik.http.routers.a.middlewares=login",
        "traefik.http.middlewares.login.basicauth.users=me:${PW}",
        "traefik.http.services.a.loadbalancer.server.port=80",
    ]
    options = ImportOptions(routes=RouteOptions(form, gateway="edge/main" if form == "gateway" else None))

    imported = with_routes(convert(stack(f"deploy: {{labels: {json.dumps(labels)}}}")), options)

    assert "hunter2" not in public(imported) + str(imported.findings)
    users = [base64.b64decode(each["data"]["users"]) for each in imported.objects if each["kind"] == "Secret"]
    assert set(users) <= {f"me:{VALUE}\n".encode()}
    assert users or form != "traefik"


@pytest.mark.parametrize("key", ["plugin.ldapauth.users", "plugin.x.basicauth.users"])
def test_the_users_of_a_plugin_have_no_secret_to_go_into(key):
    labels = [f"traefik.http.middlewares.login.{key}=me:${{PW}}"]
    assert "it would be written in a route" in error_of(stack(f"deploy: {{labels: {json.dumps(labels)}}}"))


@pytest.mark.parametrize("written", ["${PW:-hunter2}", "${PW-hunter2}", "${PW:-${OTHER:-hunter2}}"])
def test_the_default_of_a_secret_variable_is_secret_too(written):
    imported = convert(stack(f"environment: {{A: '{written}'}}"), variables={})
    assert "hunter2" not in public(imported)
    assert environment(container_of(imported), secrets_of(imported)) == {"A": "hunter2"}
