"""Sends a signal to a container's main process. Kubernetes has no call for that, so a command in the container does."""

from stowage.api.base import suggestion
from stowage.api.names import Json
from stowage.kube.client import Client
from stowage.kube.remote_command import Container, NotRun, Output, output_of
from stowage.operations.errors import InvalidInput, Refused

# These are Linux's signals in the order of their numbers, whatever system this runs on.
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM"),
    *("TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF"),
    *("WINCH", "IO", "PWR", "SYS"),
)
_NO_SUCH_PROGRAM = ("not found", "no such file")
# This uses only built-ins, as an image may have nothing but a shell. It also prints how the process handles signals.
_SEND = """
while read -r key value; do case $key in SigCgt:|SigBlk:) echo "$key $value";; esac; done <"/proc/$main/status"
{ read -r waiting <"/proc/$main/wchan"; } 2>/dev/null; echo "wchan: $waiting"
kill -s "$1" "$main"
"""
# Where containers share their processes, the main one is the first with this file system and no parent in the pod.
_FIND_MAIN = """
main=
for folder in /proc/[0-9]*; do
  pid=${folder#/proc/}
  [ "$pid" != $$ ] && [ "$folder/ns/mnt" -ef /proc/$$/ns/mnt ] || continue
  while read -r key value; do
    [ "$key$value" = PPid:0 ] && [ "$pid" -le "${main:-$pid}" ] && main=$pid
  done <"$folder/status"
done 2>/dev/null
[ -n "$main" ] || { echo "its main process cannot be found" >&2; exit 1; }
"""


def signal_name(text: str) -> str:
    """Return the signal's short name: SIGHUP, hup and 1 are all HUP."""
    numbers = {str(number): name for number, name in enumerate(_NAMES, start=1)}
    name = numbers.get(text) or text.upper().removeprefix("SIG")
    if name not in _NAMES:
        raise InvalidInput(f"unknown signal {text!r}{suggestion(f'SIG{name}', (f'SIG{known}' for known in _NAMES))}")
    return name


def check_deliverable(pod: Json, name: str) -> None:
    if pod["spec"].get("hostPID"):
        raise Refused("this pod shares the node's processes (hostPID), so its PID 1 is the node's own")
    if name in ("KILL", "STOP") and not pod["spec"].get("shareProcessNamespace"):
        raise Refused(
            f"Linux does not let SIG{name} reach a container's PID 1 from inside, and Kubernetes cannot send it from "
            "outside; use `stowage alloc stop`, or set shareProcessNamespace in the template"
        )


async def send(client: Client, pod: Json, container: Container, name: str) -> bool:
    """Send the signal. Returns False if the process seems not to handle it, as Linux then drops it for PID 1."""
    shared = bool(pod["spec"].get("shareProcessNamespace"))
    commands = [["sh", "-c", (_FIND_MAIN if shared else "main=1") + _SEND, "sh", name]]
    if not shared:
        commands += [["kill", "-s", name, "1"], ["busybox", "kill", "-s", name, "1"]]
    for command in commands:
        if (output := await _try(client, container, command)) is None:
            continue
        if output.exit_code:
            said = (output.stderr or output.stdout).strip() or f"exit code {output.exit_code}"
            raise Refused(f"cannot send SIG{name} to container {container.name}: {said}")
        return shared or listens(output.stdout, name)
    raise Refused(
        f"the image of container {container.name} has no way to send a signal: it has none of "
        f"{', '.join(each[0] for each in commands)}, and Kubernetes cannot send one from outside; "
        "use `stowage alloc stop` to have it replaced"
    )


def listens(report: str, name: str) -> bool:
    """Whether the process handles, blocks or waits for the signal. An init such as tini only waits."""
    facts = {key: value.strip() for key, _, value in (line.partition(":") for line in report.splitlines())}
    if "SigCgt" not in facts or "sigtimedwait" in facts.get("wchan", "") or name == "CONT":
        return True
    return bool((int(facts["SigCgt"], 16) | int(facts.get("SigBlk", "0"), 16)) >> _NAMES.index(name) & 1)


async def _try(client: Client, container: Container, command: list[str]) -> Output | None:
    """Run a command, or return None if the image lacks it. Runtimes report that by an error or by an exit code."""
    try:
        output = await output_of(client, container, command)
    except NotRun as error:
        if _lacks(command[0], str(error)):
            return None
        raise
    return None if output.exit_code and _lacks(command[0], output.stdout + output.stderr) else output


def _lacks(program: str, said: str) -> bool:
    return program in said and any(words in said.lower() for words in _NO_SUCH_PROGRAM) and "SigCgt" not in said
