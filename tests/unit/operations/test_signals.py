"""Naming a signal, and telling whether a process handles it."""

import pytest

from stowage.errors import StowageError
from stowage.operations.allocations import signals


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
