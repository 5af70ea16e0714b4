"""Files that the pod's helper renders, from the job file to what the task finds."""

import subprocess
import sys

import pytest

from stowage.helper.rendering import tasks
from stowage.helper.rendering.sources import Unavailable
from stowage.helper.rendering.watching import Watcher
from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions
from stowage.templating import listings
from tests.unit.importers.nomad.jobs import Converted, convert, job_text
from tests.unit.importers.nomad.rendering import Pod, helpers, settings, template

LIST = '{{ range service "api" }}{{ .Address }}:{{ .Port }} {{ end }}'
SIGNAL = 'change_mode = "signal"\n change_signal = "SIGUSR1"\n splay = "0s"'


@pytest.fixture
def pod_of(tmp_path, monkeypatch):
    def make(data, more="", **parts):
        return Pod(convert(task=template(data, more=more), **parts), tmp_path, monkeypatch, index="2")

    return make


@pytest.mark.parametrize(
    ("body", "is_list"),
    [
        ("server {{ .Address }}:{{ .Port }};\n", True),
        ("{{ .Address }},", True),
        ("- {{ .Address }}:{{ .Port }}\n", True),
        ("  - name: x\n    url: {{ .Address }}\n", True),
        ('[[servers]]\nurl = "{{ .Address }}"\n', True),
        ('server {\n host = "{{ .Address }}"\n}\n', True),
        ("server.{{ $i }}={{ .Address }}\n", True),
        ("{{ .Address }}:{{ .Port }}", False),
        ("url = {{ .Address }}:{{ .Port }}", False),
        ("http://{{ .Address }}:{{ .Port }}", False),
        ("{{ if eq $i 0 }}{{ .Address }} {{ end }}", False),
        ("{{ .Address }} {{ break }}", False),
        ("host = {{ .Address }}\nport = {{ .Port }}\n", False),
        ("proxy_pass http://{{ .Address }}:{{ .Port }};\n", False),
    ],
)
def test_a_service_gets_a_live_list_only_where_one_address_will_not_do(body, is_list):
    job = convert(task=template('{{ range $i, $_ := nomadService "api" }}' + body + "{{ end }}"))
    assert ("watch" in helpers(job), "api-pods-for-shop" in job.services) == (is_list, is_list)
    assert is_list or ("api-for-shop" if ".Port" in body else "api ") in job.file("/local/app.conf")


def test_one_file_may_take_one_address_of_one_service_and_all_of_another(pod_of):
    pod = pod_of('{{ (index (service "primary.db") 0).Address }} {{ len (service "api|passing") }} ' + LIST)
    pod.endpoints["api"] = ["10.0.0.1", "10.0.0.2"]
    assert pod.start()
    assert pod.read() == "db-primary-pods-for-shop 2 10.0.0.1:80 10.0.0.2:80 \n"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (
            '{{ with nomadVar "a" }}{{ range .Tuples }}{{ .K }}{{ .V }}{{ end }} {{ .Keys }} {{ .no }}{{ end }}',
            "x1y2 [x y] ",
        ),
        ('{{ if eq (nomadVar "a").x.Value "1" }}{{ key "k" }}{{ else }}{{ key "no" }}{{ end }}', '{"n": 3}'),
        ('{{ with secret "kv/data/v" }}{{ .Data.data | toJSON }}{{ .Data.data.data }}{{ end }}', '{"data":"d"}d'),
        ('{{ (key "k" | parseJSON).n | add (env "NOMAD_ALLOC_INDEX" | parseInt) }}', "5"),
        ('{{ and (nomadVarExists "no") (nomadVar "no").x }} {{ keyOrDefault "no" "d" }}', "false d"),
        (
            '{{ range ls "app" }}{{ .Key }}={{ .Value }}{{ end }} {{ tree "app/" | explode | toJSON }}',
            'a=1 {"a":"1","b":{"2":"c"}}',
        ),
        ('{{ key (printf "app/b/%s" (env "NOMAD_ALLOC_INDEX")) }}', "c"),
        ('{{ range nomadVarList "u/" }}{{ . }}:{{ (nomadVar .Path).p }}{{ end }}', "u/ann:1"),
        (
            '{{ $p := "" }}{{ range (nomadVar "a").Keys }}{{ if eq $p "x" }}{{ key "k" }}{{ end }}{{$p = .}}{{ end }}',
            '{"n": 3}',
        ),
    ],
    ids=lambda text: text[:40],
)
def test_the_pod_mounts_all_that_a_template_reads_whichever_way_it_goes(pod_of, data, expected):
    pod = pod_of(data)
    stored = {
        "var.a": {"x": "1", "y": "2"},
        "consul.k": {"value": '{"n": 3}'},
        "vault.kv.data.v": {"data": "d", "_raw": "{}"},
        "all-consul.app": {"a": "1", listings.key_of("b/2"): "c"},
        "all-consul.app.b": {"2": "c"},
        "all-var.u": {listings.key_of("/ann"): '{"p": "1"}', listings.key_of("sers/bob"): '{"p": "2"}'},
    }
    for name in (name for name in stored if f"/sources/{name}" in pod.mounted):
        pod.store(name, stored[name])

    assert pod.start()
    assert pod.read() == expected + "\n"


def test_the_first_rendering_waits_for_a_value_and_keeps_its_bytes(pod_of):
    pod = pod_of('{{ (nomadVar "a").key -}}', 'perms = "600"')
    assert not pod.start()

    pod.store("var.a", {"key": b"\0\xff\n"})

    assert pod.start()
    file = pod.root / "nomad-alloc/app/local/app.conf"
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\0\xff\n", 0o600)


class Watched:
    """A pod with one live list, a clock, and a task that records its signals."""

    def __init__(self, pod, monkeypatch):
        self.pod, self.now, self.signals = pod, 100.0, []
        monkeypatch.setattr(tasks, "main_process", lambda name: tasks.Process(started=0, pid=7))
        monkeypatch.setattr(tasks, "send", lambda process, name: self.signals.append(name))
        pod.endpoints["api"] = ["a"]
        assert pod.start()
        self._watcher = Watcher(pod.files, lambda: self.now)

    def after(self, seconds, endpoints):
        self.now += seconds
        self.pod.endpoints["api"] = endpoints
        self._watcher.step()
        return self.pod.read().strip()


def test_a_task_is_told_of_each_change_and_of_nothing_else(pod_of, monkeypatch):
    watched = Watched(pod_of(LIST, SIGNAL, config='volumes = ["local/app.conf:/app.conf"]'), monkeypatch)
    file = watched.pod.root / "nomad-alloc/app/local/app.conf"
    inode = file.stat().st_ino
    file.write_text("the task's own edit")

    assert watched.after(2, ["a"]) == watched.after(2, Unavailable("DNS")) == "the task's own edit"
    assert watched.signals == []
    assert watched.after(2, ["a", "b"]) == watched.after(2, ["a", "b"]) == "a:80 b:80"
    assert watched.after(2, []) == ""
    assert (watched.signals, file.stat().st_ino) == (["SIGUSR1"] * 2, inode)


def test_wait_holds_a_change_back_until_it_is_quiet_but_no_longer_than_its_max(pod_of, monkeypatch):
    watched = Watched(pod_of(LIST, SIGNAL + '\nwait {\n min = "5s"\n max = "10s"\n}'), monkeypatch)
    assert [watched.after(4, [name]) for name in "bbb"] == ["a:80", "a:80", "b:80"]
    assert [watched.after(4, [name]) for name in "cdef"] == ["b:80", "b:80", "b:80", "f:80"]


def test_a_value_that_breaks_the_template_leaves_the_file_and_stays_out_of_the_log(pod_of, caplog):
    pod = pod_of('{{ key "n" | parseInt }}', SIGNAL)
    pod.store("consul.n", {"value": "1"})
    assert pod.start()

    pod.store("consul.n", {"value": "hunter2"})

    assert (pod.files[0].update(0), pod.read()) == (False, "1\n")
    assert "parseInt cannot be applied" in caplog.text
    assert "hunter2" not in caplog.text
    pod.store("consul.n", {"value": "2"})
    assert (pod.files[0].update(1), pod.read()) == (True, "2\n")


def test_the_helper_follows_no_link_out_of_a_tasks_folder(pod_of):
    pod = pod_of('{{ file "local/link" }}')
    (folder := pod.root / "nomad-alloc/app/local").mkdir(parents=True)
    (folder / "link").symlink_to(pod.root / "templates/app/local/app.conf")
    with pytest.raises(ValueError, match="symbolic link"):
        pod.start()


def test_a_task_is_found_by_its_mounts_and_is_its_oldest_process_without_a_parent(tmp_path):
    for pid, parent, started, container in [
        (5, 0, 1, "other"),
        (9, 0, 300, "app"),
        (8, 0, 900, "app"),
        (7, 1, 2, "app"),
    ]:
        (folder := tmp_path / str(pid)).mkdir()
        (folder / "stat").write_text(f"{pid} (a) b) S {parent} {'0 ' * 17}{started} 0")
        (folder / "mountinfo").write_text(f"1 2 0:1 /pods/uid/containers/{container}/ab12 /dev/termination-log rw\n")
    assert tasks.main_process("app", tmp_path).pid == 9
    assert tasks.main_process("none", tmp_path) is None


@pytest.mark.parametrize(
    ("data", "more", "is_watched", "shares_processes"),
    [
        ('{{ key "a" }}', "", False, False),
        ('{{ key "a" }}', 'change_mode = "noop"', True, False),
        ('{{ key "a" }}', SIGNAL, True, True),
        (LIST, "", True, True),
        (LIST, "once = true", False, False),
        ('{{ env "NOMAD_ALLOC_INDEX" | parseInt }}', SIGNAL, False, False),
    ],
)
def test_the_helper_stays_and_sees_the_tasks_only_where_it_must(data, more, is_watched, shares_processes):
    job = convert(task=template(data, more=more))
    assert ("watch" in helpers(job), "shareProcessNamespace" in job.pod) == (is_watched, shares_processes)
    assert not any(mount["name"].startswith("template-source") for mount in job.mounts.values())


def test_restarts_for_a_list_do_not_fail_the_pod_and_a_stock_nginx_reloads_instead():
    job = convert(task=template(LIST))
    assert (job.group["restart"], settings(job, "watch")[0].change_mode) == ({"mode": "delay"}, "restart")
    nginx = Converted(job_text(task=template(LIST)).replace("shop:1", "nginx:1.27"))
    assert ("restart" in nginx.group, settings(nginx, "watch")[0].signal) == (False, "SIGHUP")


def test_a_fixed_file_is_copied_to_where_the_task_can_write(tmp_path):
    job = convert(task=template('{{ "{{ $(a)" }}', "local/a/b", 'perms = "600"'), config='volumes = ["local/a/b:/b"]')
    [copier] = job.pod["initContainers"]
    assert not any(mount.get("readOnly") for mount in job.mounts.values())
    assert ("restartPolicy" in copier, copier["resources"]) == (False, job.container["resources"])

    (source := tmp_path / "templates/app/local/a/b").parent.mkdir(parents=True)
    source.write_text(job.file("/b"))
    arguments = [word.replace('"/', f'"{tmp_path}/') for word in copier["args"]]
    subprocess.run([sys.executable, *copier["command"][1:], *arguments], check=True)

    written = tmp_path / job.mounts["/b"]["name"] / job.mounts["/b"]["subPath"]
    assert (written.read_text(), written.stat().st_mode & 0o777) == ("{{ $(a)\n", 0o600)


def test_a_helper_that_runs_anyway_copies_the_fixed_files_too(tmp_path, monkeypatch):
    job = convert(
        task=template('{{ "{{ a" }}', "local/a") + template('{{ file "local/a" | toUpper }}', more="once = true")
    )
    pod = Pod(job, tmp_path, monkeypatch)
    assert (len(job.pod["initContainers"]), pod.start(), pod.read()) == (1, True, "{{ A\n\n")
    assert "nothing writes" not in job.warnings


def test_hosts_in_a_template_that_the_pod_renders_are_rewritten_and_checked(pod_of):
    data = 'db.service.consul http://localhost:8500/ {{ keyOrDefault "a" "b" }}'
    pod = pod_of(data)
    assert (pod.start(), pod.read()) == (True, "db http://localhost:8500/ b\n")
    assert "Consul's agent" in convert(task=template(data)).warnings


def test_a_secret_variable_in_a_template_that_the_pod_renders_stays_out_of_the_job(tmp_path):
    variable = 'variable "token" {\n default = "hunter2"\n sensitive = true\n}'
    (path := tmp_path / "shop.nomad").write_text(job_text(top=variable, task=template("${var.token} " + LIST)))
    workload, *others = sorted(load_files([path], ImportOptions()).objects, key=lambda each: each["kind"])
    assert (workload["kind"], "hunter2" in str(workload)) == ("Job", False)
    assert "Secret" in [each["kind"] for each in others]
