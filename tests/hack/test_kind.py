"""hack/kind.py, with a PATH on which docker, kind, kubectl and helm only record how they were called."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

HACK = Path(__file__).parents[2] / "hack"
VERSIONS = {"docker": "26.1.5", "kind": "kind v0.31.0 go1.25", "kubectl": "Client Version: v1.34.3", "helm": "v3.14.4"}
PROGRAM = """#!/bin/sh
echo "{name} $* | $KUBECONFIG$HELM_KUBECONTEXT" >>"$HOME/calls"
case "{name} $*" in
    "$FAILING_ONCE"*) [ -e "$HOME/failed" ] || {{ : >"$HOME/failed"; exit 1; }} ;;
    "$FAILING"*) echo "it broke" >&2; exit 1 ;;
    *" version"*) echo "{version}" ;;
    "kind get clusters") echo "$CLUSTERS" ;;
    "docker ps"*) echo "${{CONTAINER:-c1}}" ;;
    "kind get nodes"*) echo stowage-control-plane ;;
    "kind export logs"*) {mkdir} -p "$3" ;;
esac
"""


class Machine:
    """A copy of the script, so that its build folder is the test's too."""

    def __init__(self, home: Path) -> None:
        self.home = home
        shutil.copytree(HACK / "kindcluster", home / "hack" / "kindcluster")
        self.command = [sys.executable, shutil.copy(HACK / "kind.py", home / "hack")]
        self.env = {"PATH": str(home / "bin"), "HOME": str(home), "FAILING": "nothing", "FAILING_ONCE": "nothing"}
        self.env |= {"KUBECONFIG": str(home / "production"), "HELM_KUBECONTEXT": "production"}
        (home / "bin").mkdir()
        (home / "calls").touch()
        for name, version in VERSIONS.items():
            self.install(name, version)

    def install(self, name: str, version: str) -> None:
        (self.home / "bin" / name).write_text(PROGRAM.format(name=name, version=version, mkdir=shutil.which("mkdir")))
        (self.home / "bin" / name).chmod(0o755)

    def kind(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *arguments]
        return subprocess.run(command, env=self.env | variables, capture_output=True, text=True, cwd=self.home)

    def calls(self, *prefixes: str) -> list[str]:
        return [line for line in (self.home / "calls").read_text().splitlines() if line.startswith(prefixes)]

    def kind_verbs(self) -> list[str]:
        return [line.split()[1] for line in self.calls("kind create", "kind load", "kind export", "kind delete")]


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine(tmp_path)


def test_all_that_is_missing_is_named_at_once_and_nothing_is_built(machine: Machine) -> None:
    (machine.home / "bin" / "kubectl").unlink()
    machine.install("helm", "v3.13.3+gc8b9489")

    done = machine.kind("up", FAILING="docker version")

    assert done.returncode == 1
    daemon, *others = done.stderr.splitlines()[1:]
    assert daemon.startswith("  - Docker's daemon does not answer")
    assert daemon.endswith("it broke")
    assert others == [
        "  - kubectl is not on PATH; 1.31 or newer is needed",
        "  - helm is version 3.13; 3.14 or newer is needed",
    ]
    assert machine.calls("docker build ", "kind create") == []


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"STOWAGE_KIND_WORKERS": "-1"}, "STOWAGE_KIND_WORKERS must be a whole number"),
        ({"STOWAGE_KIND_WORKER": "1"}, "STOWAGE_KIND_WORKER is not a setting"),
        ({"STOWAGE_KIND_WORKERS": "1", "STOWAGE_KIND_CONFIG": "calls"}, "not both"),
        ({"STOWAGE_KIND_VALUES": "missing.yaml"}, "STOWAGE_KIND_VALUES names missing.yaml, which is not a file"),
        ({"STOWAGE_TIMEOUT_FACTOR": "nan"}, "STOWAGE_TIMEOUT_FACTOR must be a number of at least 1"),
    ],
)
def test_a_bad_setting_is_refused(machine: Machine, variables: dict[str, str], complaint: str) -> None:
    done = machine.kind("up", **variables)

    assert (done.returncode, machine.calls("")) == (1, [])
    assert complaint in done.stderr


def test_up_passes_on_every_setting_and_uses_only_its_own_kubeconfig(machine: Machine) -> None:
    folder, file = machine.home / "build" / "kind" / "stowage", machine.home / "file"
    file.touch()
    settings = {
        "WORKERS": "2",
        "NODE_IMAGE": "node:mine",
        "BASE_IMAGE": "base:mine",
        "PIP_CONF": "file",
        "VALUES": "file",
    }

    done = machine.kind("up", STOWAGE_TIMEOUT_FACTOR="2", **{f"STOWAGE_KIND_{k}": v for k, v in settings.items()})

    assert f"export KUBECONFIG={folder}/kubeconfig" in done.stdout, done.stderr
    assert machine.kind_verbs() == ["create", "load"]
    assert f"--build-arg=BASE=base:mine --secret=id=pip-conf,src={file}" in machine.calls("docker build ")[0]
    assert "--image=node:mine" in machine.calls("kind create")[0]
    assert f"--timeout=360s --values=- --values={file}" in machine.calls("helm install")[0]
    roles = [node["role"] for node in json.loads((folder / "kind.yaml").read_text())["nodes"]]
    assert roles == ["control-plane", "worker", "worker"]
    reaching = [line for line in machine.calls("kind", "kubectl", "helm") if " version" not in line]
    assert {line.rpartition(" | ")[2] for line in reaching} == {f"{folder}/kubeconfig"}

    assert machine.kind("down").returncode == 0
    assert (machine.kind_verbs()[-1], folder.exists()) == ("delete", False)


def test_somebody_elses_cluster_of_the_same_name_is_neither_replaced_nor_deleted(machine: Machine) -> None:
    assert "already exists: choose another --name" in machine.kind("up", CLUSTERS="stowage").stderr
    assert "has started no cluster named 'stowage'" in machine.kind("down", CLUSTERS="stowage").stderr
    assert machine.kind_verbs() == []


def test_a_cluster_that_took_the_name_of_a_deleted_one_is_left_alone(machine: Machine) -> None:
    machine.kind("up")

    assert "choose another --name" in machine.kind("up", CLUSTERS="stowage", CONTAINER="c2").stderr
    assert "has started no cluster" in machine.kind("down", CLUSTERS="stowage", CONTAINER="c2").stderr
    assert "delete" not in machine.kind_verbs()


def test_only_the_clusters_own_containers_can_be_stopped(machine: Machine) -> None:
    machine.kind("up")

    assert "there is no node 'postgres'" in machine.kind("stop-node", "postgres").stderr
    assert machine.kind("stop-node", "stowage-control-plane").returncode == 0
    assert [line.split()[2] for line in machine.calls("docker kill")] == ["stowage-control-plane"]


@pytest.mark.parametrize(
    ("failing", "exit_code", "expected", "verbs"),
    [
        ("nothing", 0, 0, ["create", "load", "delete"]),
        ("nothing", 7, 7, ["create", "load", "export", "delete"]),
        ("kind create", 0, 1, ["create", "export", "delete"]),
        ("kind load", 0, 1, ["create", "load", "export", "delete"]),
    ],
)
def test_run_deletes_its_cluster_and_keeps_the_logs_of_a_failure(
    machine: Machine, failing: str, exit_code: int, expected: int, verbs: list[str]
) -> None:
    done = machine.kind("--name=once", "run", "--", "/bin/sh", "-c", f"exit {exit_code}", FAILING=failing)

    assert (done.returncode, machine.kind_verbs()) == (expected, verbs)
    assert (f"logs are in {machine.home}/build/kind-logs/once" in done.stderr) == bool(expected)


def test_a_dropped_connection_does_not_end_the_wait_for_a_new_cluster(machine: Machine) -> None:
    assert machine.kind("up", FAILING_ONCE="kubectl wait").returncode == 0
    assert len(machine.calls("kubectl wait --for=condition=Ready")) == 2


def test_a_terminated_run_deletes_its_cluster(machine: Machine) -> None:
    command = [*machine.command, "run", "--", "/bin/sh", "-c", "echo started; read line"]
    with subprocess.Popen(command, env=machine.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        assert script.stdout
        assert "started\n" in script.stdout
        script.send_signal(signal.SIGTERM)
        assert script.wait() == 130

    assert machine.kind_verbs() == ["create", "load", "delete"]
