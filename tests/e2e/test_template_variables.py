"""Computed variables in an image that has no shell, and fixed files that a task changes, on a real kubelet."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.support import containers
from tests.e2e.support.images import write_archive
from tests.e2e.test_templates import job, template
from tests.support.live.cluster import name_of
from tests.support.live.waiting import wait_for

pytestmark = [pytest.mark.one_node, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's own programs")]

BARE = "docker.io/library/no-shell:e2e"
URL = 'URL=db://{{ (nomadVar "app").password | urlquery }}@{{ env "NOMAD_ALLOC_INDEX" }}/x'
RAW = 'RAW={{ (nomadVar "app").password | toUpper | toJSON }}'
SECONDS = 'SECONDS={{ env "NOMAD_ALLOC_INDEX" | parseInt | add 5000 }}'
EDIT = "sed -i s/a/b/ /etc/app/a.conf && echo c >>/b.conf && chown -R 7 /etc/app && exec sleep 5000"


def task(name, image, config, body):
    common = 'driver = "docker"\n kill_timeout = "0s"\n resources { memory = 32 }'
    return f'task "{name}" {{\n {common}\n config {{\n image = "{image}"\n {config}\n }}\n {body}\n}}\n'


SHOP = job(
    "shop",
    task("own", BARE, 'args = ["5000"]', template("secrets/env", f"{URL}\n{RAW}", "env = true"))
    + task(
        "named",
        BARE,
        'entrypoint = ["sleep"]\n args = ["${SECONDS}"]\n readonly_rootfs = true',
        'user = "1000"\n' + template("secrets/env", f"{URL}\n{RAW}\n{SECONDS}", "env = true"),
    ),
)
EDITOR = job(
    "editor",
    task(
        "edits",
        containers.IMAGE,
        f'args = ["sh", "-c", "{EDIT}"]\n volumes = ["local/conf:/etc/app", "secrets/b.conf:/b.conf"]',
        template("local/conf/a.conf", "a") + template("secrets/b.conf", "b", 'perms = "600"'),
    ),
)


@pytest.fixture
def _bare_image(given, tmp_path):
    """An image with `sleep` as its entry point, `cat`, and nothing else but their libraries."""
    programs = {f"bin/{name}": Path(shutil.which(name)) for name in ("sleep", "cat")}
    listed = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True, check=True).stdout
    libraries = {path[1:]: Path(path) for path in re.findall(r"=> (/\S+)", listed)}
    write_archive(tmp_path / "image.tar", BARE, programs | libraries, ["/bin/sleep"])
    given.drive("load", tmp_path / "image.tar")


@pytest.mark.usefixtures("_bare_image", "operator")
def test_computed_variables_reach_tasks_without_a_shell_and_fixed_files_are_writable(cluster):
    cluster.stowage("job", "run", "--detach", "-", input=EDITOR)
    cluster.stowage("var", "put", "app", "password=a b'$(c)")
    cluster.stowage("job", "run", "-", input=SHOP)

    def cat(pod, container, *paths):
        return cluster.kubectl("exec", name_of(pod), "-c", container, "--", "cat", *paths, check=False).stdout

    def seen(pod):
        entries = [cat(pod, container, "/proc/1/environ").split("\0") for container in ("own", "named")]
        return [sorted(each for each in found if each.startswith(("URL=", "RAW="))) for found in entries]

    [first] = cluster.wait_for_ready_pods("shop", 1, timeout=120)
    assert seen(first) == [["RAW=A B'$(C)", "URL=db://a+b%27%24%28c%29@0/x"]] * 2
    assert cat(first, "named", "/proc/1/cmdline") == "sleep\x005000\0"

    assert "job/shop restarts" in cluster.stowage("var", "put", "-force", "app", "password=new/").stderr
    [editor] = cluster.wait_for_ready_pods("editor", 1, timeout=120)
    wait_for(lambda: cat(editor, "edits", "/proc/1/cmdline") == "sleep\x005000\0", "the edits to succeed")
    assert cat(editor, "edits", "/local/conf/a.conf", "/secrets/b.conf") == "b\nb\nc\n"

    def has_new_values():
        [pod] = cluster.wait_for_ready_pods("shop", 1, timeout=120)
        return seen(pod) == [["RAW=NEW/", "URL=db://new%2F@0/x"]] * 2

    wait_for(has_new_values, "both tasks to have the new password", 120)
