"""Runs a converted pod's templates as its helper would, with the pod's mounts laid out in a folder."""

import itertools
import re

from stowage.helper.rendering import sources
from stowage.helper.rendering.spec import Template
from stowage.helper.rendering.watching import File
from tests.unit.importers.nomad.jobs import started

_versions = itertools.count()


def template(data, destination="local/app.conf", more=""):
    return f'template {{\n destination = "{destination}"\n {more}\n data = <<END\n{data}\nEND\n}}\n'


def helpers(job):
    containers = job.pod.get("initContainers", ())
    return {each["args"][0]: each for each in containers if each["command"][-1].endswith(".rendering")}


def settings(job, command="once"):
    return [Template.from_argument(word) for word in started(helpers(job)[command], job.annotations)[1][5:]]


class Pod:
    def __init__(self, job, root, monkeypatch, **fields):
        """`fields` are the values of the pod's fields, by the last word of their path."""
        self.root, self.endpoints = root, {}
        helper = helpers(job)["once"]
        self.mounted = {mount["mountPath"] for mount in helper["volumeMounts"]}
        for mount in (each for each in helper["volumeMounts"] if each["name"] == "inline-files"):
            (path := root / mount["mountPath"][1:]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(job.annotations[f"files.stowage.dev/{mount['subPath']}"])
        for name, value in started(helper, job.annotations)[0].items():
            monkeypatch.setenv(name, re.sub(r"<[^>]*?(\w+)>", lambda match: fields[match[1]], value))
        monkeypatch.setattr(sources, "find_endpoints", self._find)
        moved = (re.sub(r'"/(?=nomad-|templates/|sources/)', f'"{root}/', each.as_argument()) for each in settings(job))
        self.files = [File(Template.from_argument(each), root / "state") for each in moved]

    def store(self, name, items):
        """Change a mounted Secret or ConfigMap as the kubelet does."""
        assert f"/sources/{name}" in self.mounted
        (version := self.root / "sources" / name / f"..{next(_versions)}").mkdir(parents=True)
        for key, value in items.items():
            (version / key).write_bytes(value if isinstance(value, bytes) else value.encode())
        (link := version.with_name("..new")).symlink_to(version.name)
        link.replace(version.with_name("..data"))

    def read(self, path="nomad-alloc/app/local/app.conf"):
        return (self.root / path).read_text()

    def start(self):
        return False not in [file.create() for file in self.files]

    def _find(self, srv_name):
        if isinstance(found := self.endpoints.get(srv_name.split(".")[2].partition("-pods")[0], []), Exception):
            raise found
        return [sources.Endpoint(f"pod-{n}", address, 80) for n, address in enumerate(found)]
