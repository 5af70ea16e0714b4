"""The entry point: spellings, errors, safe output and completion."""

import os
import subprocess
import sys

import pytest

from stowage.cli.arguments import normalize
from stowage.cli.completion import complete
from stowage.cli.main import exit_code
from stowage.cli.registry import COMMANDS, load_command
from stowage.cli.render.text import safe, table


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("job run -namespace=dev -detach f", "run --namespace dev --detach f"),
        ("job -n dev --context=c plan f -verbose", "plan -n dev --context c f --verbose"),
        ("plan -o=json -verbose=false -allow-partial=true f", "-o json --allow-partial f"),
        ("plan -ojson -ndev -", "-ojson -ndev -"),
        ("plan -var a=-verbose --var -verbose -- -verbose", "--var a=-verbose --var -verbose -- -verbose"),
        ("plan -namespce=dev", "--namespce=dev"),
        ("alloc signal -signal=SIGHUP web", "signal --signal SIGHUP web"),
        ("alloc exec -namespace dev web ls -namespace -la", "exec --namespace dev web ls -namespace -la"),
    ],
)
def test_flags_as_nomad_and_kubectl_spell_them_are_understood(typed, meant):
    name, *words = typed.split()
    assert normalize(load_command(name), words) == meant.split()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("plna f", "did you mean plan?"),
        ("job plna f", "Did you mean 'plan'?"),
        ("plan", "Missing argument"),
        ("plan f -verbos", "--verbose"),
        ("plan f -o xml", "'xml' is not one of"),
        ("-n", "-n needs a value"),
        ("-n Dev plan f", "'Dev' is not a namespace's name"),
        ("plan no-such-file", "cannot read no-such-file"),
        ("run f --timeout soon", "--timeout: 'soon' is not a duration"),
        ("run f --detach --wait", "--detach does not go with --wait"),
        ("--kubeconfig no-such-file snapshot", "no kubeconfig at no-such-file"),
    ],
)
def test_an_error_is_one_message_on_standard_error_with_exit_code_1(capsys, typed, message):
    assert exit_code(typed.split()) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("Error: ")) == ("", 1)
    assert message in err


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(capsys, name):
    assert exit_code([name, "-help"]) == 0
    assert "Usage" in capsys.readouterr().out
    assert load_command(name).help


def test_the_overview_imports_no_library():
    probe = "import sys; from stowage.cli.main import run; run([]); assert not {'typer', 'pydantic'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", probe], check=True, capture_output=True)


@pytest.mark.parametrize("name", ["convert", "plan", "simulate"])
def test_a_command_that_can_work_on_files_starts_without_the_http_client(name):
    load = f"from stowage.cli.registry import load_command; load_command({name!r})"
    subprocess.run([sys.executable, "-c", f"import sys; {load}; assert 'aiohttp' not in sys.modules"], check=True)


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "stowage", "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_text_cannot_steer_the_terminal():
    assert safe("\x1b]0;title\x07 é\r\n\x9b\u202e") == "\\x1b]0;title\\x07 é\\r\\n\\x9b\\u202e"
    assert table(("A", "B"), [("[red]x\n", None)]) == "A          B\n[red]x\\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["pl"], ["plan"]),
        (["-n", "dev", "job", "re"], ["restart", "revert"]),
        (["job", "plan", "--cl"], ["--cluster"]),
        (["plan", "--output", "=", "j"], ["json"]),
        (["job", "run", ""], []),
        (["completion", "z"], ["zsh"]),
        (["status", "--kubeconfig", "no-such-file", ""], []),
        (["nonsense", ""], []),
    ],
)
def test_completion_offers_what_may_come_next(words, offered):
    assert complete(words) == offered


def test_bash_completes_with_the_script():
    script = f"""
        stowage() {{ "{sys.executable}" -m stowage "$@"; }}
        eval "$(stowage completion bash)"
        COMP_WORDS=(stowage sna) COMP_CWORD=1
        _stowage
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "snapshot\n"
