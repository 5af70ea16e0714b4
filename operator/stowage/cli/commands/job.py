"""`stowage job`: the commands of `nomad job`. Most also stand on their own."""

from stowage.cli.app import App
from stowage.cli.commands import deployment, dispatch, inspection
from stowage.cli.following import Following
from stowage.cli.options import Cluster, Verbose, WorkloadName
from stowage.cli.registry import COMMANDS, load_app
from stowage.operations.lookup import find_workload, reference_of

app = App("Nomad's spelling: `stowage job run` is `stowage run`, and so on.")

for _name in ("run", "plan", "status", "history", "revert", "stop", "scale", "restart"):
    (_command,) = load_app(_name).registered_commands
    app.command(_name, context_settings=_command.context_settings, short_help=COMMANDS[_name][1])(_command.callback)
app.registered_commands += inspection.app.registered_commands + dispatch.dispatch_app.registered_commands
app.add_typer(dispatch.periodic_app, name="periodic")


@app.command()
async def promote(following: Following, cluster: Cluster, name: WorkloadName, verbose: Verbose = False) -> int:
    """Promote the canaries of a workload's latest deployment, in all of its groups."""
    async with cluster.connect() as client:
        workload = await find_workload(client, name)  # `deployment promote` would also take the start of an ID.
    return await deployment.promote(following, cluster, reference_of(workload))
