"""An injected fault that misses fails its test."""

import subprocess
import sys

import pytest

from tests.faults.injection import Injection, injected

SHOUT = Injection("shlex.quote", "def fault(original, text): return original(text).upper()", when="args[0] == 'a'")


def quoted(*words):
    program = "import shlex, sys; print(*map(shlex.quote, sys.argv[1:]))"
    return subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True).stdout.split()


def test_the_fault_takes_the_chosen_calls_of_processes_started_within_the_block():
    with injected(SHOUT):
        assert quoted("a", "b") == ["A", "b"]
    assert quoted("a") == ["a"]


@pytest.mark.parametrize("target", ["shlex.renamed", "shlex.shlex.renamed", "renamed.quote"])
def test_a_name_that_no_longer_exists_fails_the_test(target):
    with (
        pytest.raises(pytest.fail.Exception, match=f"inject a fault into {target}"),
        injected(SHOUT._replace(target=target)),
    ):
        pass


@pytest.mark.parametrize("missing", [{"target": "shlex.split"}, {"when": "False"}, {"source": "def fault(:"}])
def test_a_fault_that_never_ran_fails_the_test_even_if_another_did(missing):
    with pytest.raises(pytest.fail.Exception, match="never ran"), injected(SHOUT, SHOUT._replace(**missing)):
        quoted("a")
