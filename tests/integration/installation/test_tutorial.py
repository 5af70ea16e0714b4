"""The commands in docs/tutorial.md work as written, and end with the output that it shows.

The fixtures stand in for its `sh` blocks, which start and stop a sandbox.
"""

import re
import shlex
from pathlib import Path

from tests.support.live.cluster import run_program
from tests.support.live.commands import Commands

TUTORIAL = (Path(__file__).parents[3] / "docs" / "tutorial.md").read_text()
# Timestamps, ages, the version of Kubernetes, and the random ends of names.
VARYING = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+Z|\b(\d+[ms])+\b|-[0-9a-f]{5,7}\b|\bv1\.\d+\.\d+")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL)


def last_line(output):
    """Return the words of the last line. Earlier lines report progress, which depends on timing."""
    line = output.strip().rpartition("\n")[2].removesuffix(" from default namespace")  # Older kubectl omits that.
    return VARYING.sub("*", line).split()


def test_the_tutorial_works_as_written(cluster, operator, tmp_path, monkeypatch):
    cluster.add_fleet()
    monkeypatch.chdir(tmp_path)
    [manifest] = blocks("yaml")
    Path("web.yaml").write_text(manifest)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks("console")), re.MULTILINE)
    codes = []

    for command, shown in steps:
        program, *arguments = words = shlex.split(command)
        if program == "stowage":
            code, out, err = Commands(cluster.kubeconfig).run(*arguments)
        else:
            code, out, err = 0, run_program(words, env=cluster.env).stdout, ""
        printed = (out + err).replace(cluster.namespace, "default")
        assert last_line(printed) == last_line(shown), f"{command}\n{printed}"
        codes += [(arguments[0], code)] if code else []

    assert codes == [("plan", 2), ("plan", 2), ("run", 1)]
