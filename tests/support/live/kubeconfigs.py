"""Kubeconfigs and credential plugins for tests."""

import json

import yaml

EXEC_V1 = "client.authentication.k8s.io/v1"


def kubeconfig(cluster, user, name="main", **context):
    """One context, whose cluster and user have its name."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
    }


def write(path, content):
    """Writes text as it is, and anything else as YAML."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else yaml.safe_dump(content)).encode())
    return path


class Plugin:
    """A script that notes what it was given, runs `first`, and prints the last `answer`."""

    def __init__(self, path, first="", **status):
        self.path = path
        script = f'#!/bin/sh\nprintf "%s\\n" "$KUBERNETES_EXEC_INFO" >>"$0.calls"\n{first}\ncat "$0.answer"\n'
        write(path, script).chmod(0o755)
        self.answer(**status)

    def answer(self, apiVersion=EXEC_V1, **status):
        credential = {"apiVersion": apiVersion, "kind": "ExecCredential", "status": status}
        write(self.path.with_suffix(".answer"), json.dumps(credential))

    def user(self, **more):
        return {"exec": {"apiVersion": EXEC_V1, "command": str(self.path), "interactiveMode": "IfAvailable", **more}}

    @property
    def calls(self):
        log = self.path.with_suffix(".calls")
        return [json.loads(line) for line in log.read_text().splitlines() if line] if log.exists() else []
