"""Decides when each task runs. Kubernetes has no poststart or poststop containers, so a shell emulates them."""

import posixpath

from stowage.importers.findings import Code
from stowage.importers.nomad import policies
from stowage.importers.nomad.block import Block
from stowage.importers.nomad.pod.draft import Role, Task
from stowage.importers.pods import escape

POSTSTOP_SECONDS = 30

_SHELLS = ("sh", "bash", "ash", "dash")
# An image may name any of these as its stop signal.
_IDLE = "trap '{}' TERM INT QUIT WINCH; while :; do sleep 3600 & wait $!; done"
_SCRIPTS = {
    "poststart": '"$@" || exit; ' + _IDLE.format("exit 0"),
    # The kubelet signals a sidecar only when the main containers have ended, however they did.
    "poststop": _IDLE.format('exec "$@"'),
}


def role_of(task: Block, job_type: str, has_leader: bool) -> Role | None:
    """Return the task's role. If it cannot run, report that and return None."""
    ends = job_type in policies.RUN_TO_COMPLETION
    if not (lifecycle := task.block("lifecycle")):
        if task.flag("leader") and not ends:
            task.warn("leader", "the other tasks keep running when this one restarts", "make them sidecars")
        return "sidecar" if ends and has_leader and not task.flag("leader") else "main"
    lifecycle.required("hook")
    hook, is_sidecar = lifecycle.choice("hook", "prestart", "poststart", "poststop"), lifecycle.flag("sidecar")
    if hook == "prestart":
        return "sidecar" if is_sidecar else "init"
    if hook == "poststart" and (ends or is_sidecar):
        lifecycle.warn("hook", "the task does not wait for the main ones to start", "let it retry until they answer")
        return "sidecar" if ends and is_sidecar else "follower"
    if not (config := task.block("config")) or not _starts_with_shell(config):
        what = f"a {hook} task needs a shell to wait in, and its image may have none"
        lifecycle.refuse("hook", what, 'start it with command = "sh", or use a batch Job with dependsOn')
        return None
    if hook == "poststart":
        lifecycle.warn("hook", "its container idles afterwards, and keeps its resources", "keep them small", Code.NOTE)
        return "poststart"
    what = f"its container idles until the others end, and then has {POSTSTOP_SECONDS}s and its kill_timeout"
    lifecycle.warn("hook", what, "raise kill_timeout if it needs longer", Code.NOTE)
    return "poststop"


def wrap_command(task: Task) -> None:
    """Wrap a poststart or poststop command in a script that runs it at the right time, using the task's own shell."""
    if script := _SCRIPTS.get(task.role):
        words = task.container.get("command") or task.container["args"]
        words[:0] = [words[0], "-c", escape(script), task.name]


def _starts_with_shell(config: Block) -> bool:
    words = config.words("entrypoint") or [*filter(None, [config.text("command")]), *config.texts("args")]
    return bool(words) and posixpath.basename(words[0]) in _SHELLS
