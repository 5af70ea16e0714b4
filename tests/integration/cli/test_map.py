"""`stowage map` on a real API server."""

import json
import os
import pty
import select
import signal

import pytest
import yaml

from stowage.sandbox.control_plane import API_SERVER
from tests.support.live.commands import Commands
from tests.support.live.waiting import wait_for, wait_until_equal
from tests.support.maps import running, start
from tests.support.objects import node_label


@pytest.mark.slow
def test_a_watched_map_follows_changes_and_says_when_it_cannot(cluster, tmp_path):
    cluster.add_node("a", labels={"rack": "r1"})
    with running(tmp_path, "map", "--watch", "-o", "json", env=cluster.env) as lines:

        def latest():
            return json.loads(lines()[-1])

        def drawn():
            return [(n["rack"], n["simulated"], n["cpu"]["percent"], len(n["pods"])) for n in latest()["nodes"]]

        assert drawn() == [("r1", True, 0, 0)]
        cluster.add_pod("p", "a", requests={"cpu": "1"})
        cluster.apply(node_label("a", labels={"rack": "r2"}))
        wait_until_equal(drawn, [("r2", True, 25, 1)], "the pod and the new rack")

        cluster.plane.processes[API_SERVER].kill()
        wait_for(lambda: not latest()["live"] and "out of date" in latest()["warnings"][0], "a warning")
        cluster.plane.start(API_SERVER)
        cluster.delete("pods", "p", force=True)
        wait_until_equal(lambda: (drawn(), latest()["live"]), ([("r2", True, 0, 0)], True), "the map to catch up")


def test_on_a_terminal_the_map_is_redrawn_in_place_and_the_screen_is_given_back(cluster):
    cluster.add_node("first")
    keyboard, terminal = pty.openpty()
    env, screen = cluster.env | {"TERM": "xterm", "LINES": "30", "COLUMNS": "120"}, bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return text in screen

    process = start("map", "--watch", stdout=terminal, env=env)
    try:
        wait_for(lambda: shows(b"first (simulated)"), "the map")
        cluster.add_node("second")
        wait_for(lambda: shows(b"second (simulated)"), "the new node")
        process.send_signal(signal.SIGINT)
        wait_for(lambda: shows(b"\x1b[?1049l"), "the end of the alternate screen")
        assert process.wait(30) == 130
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)


def test_a_user_with_few_rights_sees_what_those_allow_and_is_told_what_is_missing(cluster, tmp_path):
    cluster.add_node("a")
    second, hidden = cluster.add_namespace("second"), cluster.add_namespace("hidden")
    for name, namespace in (("own", cluster.namespace), ("second", second), ("hidden", hidden)):
        spec = {"nodeName": "a", "containers": [{"name": "main", "image": "example"}]}
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec}
        )
    cluster.kubectl("create", "serviceaccount", "reader")
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "reader").stdout.strip()}
    (tmp_path / "reader").write_text(yaml.safe_dump(config))
    reader, account = Commands(tmp_path / "reader"), f"--serviceaccount={cluster.namespace}:reader"

    def seen():
        code, out, err = reader.run("map", "-o", "json")
        assert code == 0, err
        return [(each["state"], [pod["name"] for pod in each["pods"]]) for each in json.loads(out)["nodes"]]

    assert "you may list neither nodes nor the pods of" in reader.error("map")

    for namespace in (cluster.namespace, second):
        cluster.kubectl("create", "role", "read", "--verb=list,watch", "--resource=pods", "-n", namespace)
        cluster.kubectl("create", "rolebinding", "read", "--role=read", account, "-n", namespace)
    wait_until_equal(seen, [("unknown", ["own"])], "the user's own pod")
    warnings = reader.run("map")[2]
    assert "you may not list nodes" in warnings
    assert f"you may list pods only in {cluster.namespace}, so nodes may be fuller than they seem" in warnings

    cluster.kubectl("create", "clusterrole", second, "--verb=list,watch", "--resource=nodes,namespaces")
    cluster.kubectl("create", "clusterrolebinding", second, f"--clusterrole={second}", account)
    wait_until_equal(seen, [("ready", ["second", "own"])], "the pods of both namespaces")
