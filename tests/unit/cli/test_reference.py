"""docs/cli.md against the commands that exist."""

from pathlib import Path

from stowage.cli.registry import COMMANDS, load_command

REFERENCE = (Path(__file__).parents[3] / "docs" / "cli.md").read_text()


def test_the_reference_names_every_command():
    paths = []
    for name in COMMANDS.keys() - {"job"}:  # It only spells others differently.
        below = getattr(load_command(name), "commands", {})
        paths += [f"{name} {word}" for word, command in below.items() if not command.hidden] or [name]

    assert [path for path in paths if f"`{path} " not in REFERENCE and f"`{path}`" not in REFERENCE] == []
