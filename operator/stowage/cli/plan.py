"""`stowage plan`."""

from pathlib import Path
from typing import Annotated

import typer

from stowage.api.names import Json
from stowage.cli import common, files
from stowage.cli.merging import is_workload, label_of
from stowage.cli.plan_views import plan_json, plan_lines
from stowage.cli.planning import Change, changes_offline, lay_over, look_ahead, workload_in
from stowage.cli.survey import Survey, from_file
from stowage.cli.text import print_json, warn
from stowage.cluster.snapshot import Snapshot
from stowage.errors import StowageError
from stowage.importers.load import load_files
from stowage.importers.text import STANDARD_INPUT

app = common.new_app()

_CHANGES = 2
_CUT_SHORT = "only the first steps of this long rollout are shown; --verbose works out all of them"


@app.command()
def plan(
    paths: files.Files,
    cluster: Annotated[
        Path | None, typer.Option("--cluster", metavar="SNAPSHOT", help="Plan on a snapshot, without a cluster.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="List every step, pod and node, however many.")] = False,
    output: common.Output = common.Format.text,
    variables: files.Variables = None,
    var_files: files.VarFiles = None,
    env_files: files.EnvFiles = None,
    allow_partial: files.AllowPartial = False,
    publish: files.PublishAs = "cluster",
    mhz_per_core: files.MhzPerCore = 1000,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
    namespace: common.Namespace = None,
) -> None:
    """Show what running FILE would do, and change nothing. Exits with 0 for no changes, 2 for changes, 1 on error."""
    common.check_namespace(namespace)
    if cluster == STANDARD_INPUT and cluster in paths:
        raise StowageError("standard input can hold the file or the snapshot, not both")
    options = files.import_options(
        variables, var_files, env_files, allow_partial, publish, mhz_per_core, namespace=namespace
    )
    imported = load_files(paths, options)
    if cluster:
        survey, snapshot, changes = _offline(cluster, imported.objects)
        if kubeconfig or context:
            survey.warnings.append("--kubeconfig and --context have no effect with --cluster")
    else:
        from stowage.cli.live_planning import prepare

        survey, snapshot, changes = common.with_client(
            lambda client: prepare(client, imported.objects), kubeconfig, context, namespace
        )
    look_ahead(snapshot, changes, survey.now, to_the_end=verbose)

    warnings = list(dict.fromkeys([*imported.warnings, *survey.warnings, *_warnings(changes, survey)]))
    if output is common.Format.json:
        print_json(plan_json(changes, warnings))
    else:
        simulated = {node.name for node in snapshot.nodes.values() if node.simulated}
        print("\n".join(plan_lines(changes, simulated, verbose)), flush=True)
        for warning in warnings:
            warn(warning)
    raise typer.Exit(_CHANGES if any(change.has_effect for change in changes) else 0)


def _offline(path: Path, manifests: list[Json]) -> tuple[Survey, Snapshot, list[Change]]:
    survey = from_file(path)
    snapshot = survey.snapshot()
    changes = changes_offline(survey, manifests)
    survey.warnings += lay_over(snapshot, changes)
    kinds = {document["kind"] for document in survey.documents}
    if kinds.isdisjoint(("Namespace", "PersistentVolumeClaim")) and any(
        _uses_claims(snapshot, c.after) for c in changes
    ):
        survey.warnings.append(f"{survey.source} shows no claims, so the plan is a guess; `stowage snapshot` has them")
    return survey, snapshot, changes


def _uses_claims(snapshot: Snapshot, document: Json) -> bool:
    workload = workload_in(snapshot, document) if is_workload(document) else None
    return any(
        group.claim_templates or any("persistentVolumeClaim" in v for v in group.template["spec"].get("volumes") or ())
        for group in (workload.spec.groups if workload and workload.spec else ())
    )


def _warnings(changes: list[Change], survey: Survey) -> list[str]:
    warnings = [
        f"{common.reference_of(change.after)}: {warning}"
        for change in changes
        if change.preview
        for warning in change.preview.warnings + [_CUT_SHORT] * change.preview.cut_short
    ]
    if unseen := [label_of(change.after) for change in changes if not change.known]:
        warnings.append(f"not compared, as {survey.source} does not show them: {', '.join(unseen)}")
    return warnings
