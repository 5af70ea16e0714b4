"""How `stowage alloc exec` reads its words."""

import pytest

from stowage.cli.commands.alloc import split_command
from stowage.errors import StowageError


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
