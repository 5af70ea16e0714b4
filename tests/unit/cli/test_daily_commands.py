"""The decisions behind `stowage alloc` and `revert`."""

import pytest

from stowage.cli.commands.alloc import split_command
from stowage.errors import StowageError
from stowage.model.workloads.revision import Revision, Rollout
from stowage.model.workloads.translate import translate
from stowage.operations.allocations import signals
from stowage.operations.workloads.changes import with_counts_of
from tests.support.objects import group, job, service


@pytest.mark.parametrize(
    ("typed", "task", "command"),
    [
        ("ls -l", None, "ls -l"),
        ("nginx ls -l", "nginx", "ls -l"),
        ("nginx -t", None, "nginx -t"),
        ("nginx", None, "nginx"),
        ("nginx -- nginx -t", "nginx", "nginx -t"),
        ("-- nginx reload", None, "nginx reload"),
    ],
)
def test_the_first_word_of_a_command_may_name_the_task(typed, task, command):
    assert split_command(typed.split(), ["nginx"]) == (task, command.split())


@pytest.mark.parametrize(("typed", "cause"), [("-n dev ls", "flags go before"), ("nginx --", "no command")])
def test_what_is_no_command_is_refused(typed, cause):
    with pytest.raises(StowageError, match=cause):
        split_command(typed.split(), ["nginx"])


def test_signals_go_by_name_or_by_linux_number():
    assert [signals.signal_name(text) for text in ("SIGHUP", "hup", "10", "28")] == ["HUP", "HUP", "USR1", "WINCH"]
    with pytest.raises(StowageError, match="did you mean SIGHUP"):
        signals.signal_name("SIGHUPP")


@pytest.mark.parametrize(
    ("report", "listens"),
    [
        ("SigBlk: 0000000000000000\nSigCgt: 0000000000004001\nwchan: do_wait", True),
        ("SigBlk: 0000000000000000\nSigCgt: 0000000000004000\nwchan: do_wait", False),
        ("SigBlk: 0000000000000001\nSigCgt: 0000000000000000\nwchan: ep_poll", True),
        ("SigBlk: 0000000000000000\nSigCgt: 0000000000000000\nwchan: do_sigtimedwait", True),
    ],
)
def test_a_process_listens_if_it_handles_blocks_or_awaits_the_signal(report, listens):
    assert signals.listens(report, "HUP") is listens


@pytest.mark.parametrize(
    ("then", "today", "counts"),
    [
        (service("web", 2), service("web", 7), {"web": 7}),
        (job("web", group("a", 2)), job("web", group("a", 2), replicas=7), {"a": 7}),
        (job("web", group("a", 2)), job("web", group("a")), {"a": 1}),
        (job("web", group("a", 2), group("b", 3)), job("web", group("a", 0), group("c", 9)), {"a": 0, "b": 3}),
        (job("web", group("a", 2), group("b", 3)), job("web", group("b"), replicas=7), {"a": 2, "b": 7}),
    ],
)
def test_a_revert_keeps_todays_counts_and_stop(then, today, counts):
    old = translate(then["kind"], "web", then["spec"])

    spec = with_counts_of(today["spec"] | {"stop": True}, Revision(1, old.spec, old.counts, Rollout()))

    assert translate(then["kind"], "web", spec)[:3] == (old.spec, counts, True)


def test_a_revert_keeps_what_is_no_part_of_a_version():
    old = translate("Job", "web", job(type="batch", priority=10)["spec"])
    settings = {"periodic": {"schedule": "0 3 * * *"}, "dependsOn": [{"kind": "Job", "name": "db"}]}

    spec = with_counts_of(job(type="batch", **settings)["spec"], Revision(1, old.spec, old.counts, Rollout()))

    assert spec == job("web", group(count=1), type="batch", priority=10, **settings)["spec"]
