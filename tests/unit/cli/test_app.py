"""Commands that are async, or that take groups of options."""

from dataclasses import dataclass

from typer.main import get_command

from stowage.cli.app import App, OptionGroup


@dataclass
class Place(OptionGroup):
    zone: str = "a"
    rack: int = 1


def test_an_async_command_gets_a_groups_options_as_one_value():
    app = App()

    @app.command()
    async def where(place: Place, name: str, loud: bool = False):
        return name, loud, place

    command = get_command(app)

    assert [each.name for each in command.params] == ["name", "loud", "zone", "rack"]
    with command.make_context("where", ["web", "--rack", "3"]) as context:
        assert command.invoke(context) == ("web", False, Place("a", 3))
