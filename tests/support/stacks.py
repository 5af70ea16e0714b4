"""Converts stack files for tests."""

import textwrap

from stowage.importers.load import load_files
from stowage.importers.options import ImportOptions


class Converted:
    def __init__(self, imported):
        self.objects = imported.objects
        self.warnings = "\n".join(imported.warnings)

    def find(self, api_version, kind):
        wanted = (api_version, kind)
        return {each["metadata"]["name"]: each for each in self.objects if (each["apiVersion"], each["kind"]) == wanted}

    @property
    def services(self):
        return self.find("stowage.dev/v1alpha1", "Service")

    @property
    def core_services(self):
        return {name: each["spec"] for name, each in self.find("v1", "Service").items()}

    @property
    def spec(self):
        return next(iter(self.services.values()))["spec"]

    @property
    def pod(self):
        return self.spec["template"]["spec"]

    @property
    def container(self):
        return self.pod["containers"][0]

    @property
    def env(self):
        return {each["name"]: each["value"] for each in self.container.get("env", ()) if "value" in each}

    def volume_at(self, path):
        (mount,) = [each for each in self.container["volumeMounts"] if each["mountPath"] == path]
        return next(each for each in self.pod["volumes"] if each["name"] == mount["name"])


def convert(folder, *texts, **options):
    paths = [folder / ("stack.yml" if position == 0 else f"stack-{position}.yml") for position in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(textwrap.dedent(text).lstrip("\n"))
    return Converted(load_files(paths, ImportOptions(**options)))


def convert_service(folder, keys, top="", **options):
    """Convert a stack whose one service, `app`, has these keys from line 4 on."""
    body = textwrap.indent(textwrap.dedent(keys).strip("\n"), "    ")
    return convert(folder, f"services:\n  app:\n    image: busybox\n{body}\n{textwrap.dedent(top)}", **options)
