"""Builds small job files around the lines that a test is about."""

import re
from pathlib import Path

from stowage.importers import nomad
from stowage.importers.options import ImportOptions


def job_text(job="", group="", task="", config="", top=""):
    return f"""{top}
job "shop" {{
  {job}
  group "web" {{
    {group}
    task "app" {{
      driver = "docker"
      config {{
        image = "shop:1"
        {config}
      }}
      {task}
    }}
  }}
}}
"""


def other_task(name, body="", config=""):
    return f'task "{name}" {{\n driver = "docker"\n config {{\n image = "helper:1"\n {config}\n }}\n {body}\n}}\n'


class Converted:
    def __init__(self, text, path="shop.nomad", **options):
        imported = nomad.convert(Path(path), text, ImportOptions(**options))
        self.objects, self.warnings = imported.objects, "\n".join(imported.warnings)
        self.job, *services = self.objects
        self.services = {service["metadata"]["name"]: service for service in services}
        self.spec = self.job["spec"]
        self.group = self.spec["groups"][0]
        self.annotations = self.group["template"]["metadata"]["annotations"]
        self.pod = self.group["template"]["spec"]
        self.container = self.pod["containers"][0]
        self.env = started(self.container, self.annotations)[0]
        self.mounts = {mount["mountPath"]: mount for mount in self.container["volumeMounts"]}
        self.volumes = {volume["name"]: volume for volume in self.pod["volumes"]}

    @property
    def args(self):
        return started(self.container, self.annotations)[1]

    def file(self, path):
        """Return the text of the fixed file that the first container finds at this path."""
        folder = max((each for each in self.mounts if f"{path}/".startswith(f"{each}/")), key=len)
        source = f"/templates/{self.mounts[folder]['subPath']}{path.removeprefix(folder)}"
        mounts = {mount["mountPath"]: mount for each in self.pod["initContainers"] for mount in each["volumeMounts"]}
        return self.annotations[f"files.stowage.dev/{mounts[source]['subPath']}"]


def convert(job="", group="", task="", config="", top="", **options):
    return Converted(job_text(job, group, task, config, top), **options)


def started(container, annotations):
    """Expand a container's variables and command line as the kubelet does. A field's value is `<its path>`."""
    env = {}

    def expand(text):
        return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)

    for entry in container.get("env", ()):
        if "value" in entry:
            env[entry["name"]] = expand(entry["value"])
        elif "fieldRef" not in entry["valueFrom"]:
            [selector] = entry["valueFrom"].values()
            env[entry["name"]] = f"<{selector.get('name', 'file')}/{selector['key']}>"
        else:
            path = entry["valueFrom"]["fieldRef"]["fieldPath"]
            key = path.partition("['")[2].removesuffix("']")
            env[entry["name"]] = f"<{annotations.get(key) or key or path}>"
    return env, [expand(word) for word in container.get("command", []) + container.get("args", [])]
