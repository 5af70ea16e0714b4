"""Builds a small repository of jobs and stacks in the working folder, and assesses it."""

import json
import textwrap
from pathlib import Path

from stowage.cli.main import exit_code


def job(name, task="", group="", config="", top="", image="app:1", job=""):
    return f"""job "{name}" {{
  {job}
  group "{name}" {{
    {group}
    task "app" {{
      driver = "docker"
      config {{
        image = "{image}"
        {config}
      }}
      {task}
    }}
  }}
}}
{top}
"""


def serving(name, port, service=None, tags=(), **parts):
    group = f"""network {{
      port "main" {{ to = {port} }}
    }}
    service {{
      name = "{service or name}"
      port = "main"
      tags = {json.dumps(list(tags))}
    }}"""
    return job(name, group=group, **parts)


def calling(name, url, **parts):
    return job(name, task=f'env {{ URL = "{url}" }}', **parts)


def stack(keys="", top="", name="web", image="nginx"):
    body = textwrap.indent(textwrap.dedent(keys).strip("\n"), "    ")
    return f"services:\n  {name}:\n    image: {image}\n{body}\n{top}"


class Repository:
    def __init__(self, capsys):
        self._capsys = capsys

    def write(self, files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def run(self, *words):
        self.code = exit_code(list(words))
        self.out, self.err = self._capsys.readouterr()
        return self.code

    def assess(self, files, *flags):
        """Return each file's verdict by its path."""
        self.write(files)
        assert self.run("assess", ".", "-o", "json", *flags) != 1, self.err
        self.report = json.loads(self.out)
        return {each["path"]: each["verdict"] for each in self.report["files"]}

    def findings(self, path, code=None):
        """Return the findings of one code, or all but the notes."""
        (file,) = [each for each in self.report["files"] if each["path"] == path]
        return [each for each in file["findings"] if each["code"] == code or (not code and each["code"] != "note")]
