"""`stowage job`: Nomad's spelling of commands that also stand on their own."""

from stowage.cli.app import App
from stowage.cli.registry import COMMANDS, load_app

app = App("Nomad's spelling: `stowage job run` is `stowage run`, and so on.")

for _name in ("run", "plan", "status", "history", "revert", "stop", "scale", "restart"):
    (_command,) = load_app(_name).registered_commands
    app.command(_name, context_settings=_command.context_settings, short_help=COMMANDS[_name][1])(_command.callback)
