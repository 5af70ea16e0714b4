"""The pods of analyses that have a template.

Each belongs to its version's revision and is placed as a guest. It has none of the workload's labels, so no Service
sends it requests. Its name follows from its stage and attempt, so a new leader finds it again.
"""

import copy

from stowage.api import names
from stowage.api.names import Json
from stowage.model.pod import Pod
from stowage.model.workloads.analysis import Analysis, AnalysisState, Subject, Verdict, shortened
from stowage.model.workloads.revision import Revision
from stowage.model.workloads.spec import digest_of
from stowage.model.workloads.workload import Workload
from stowage.scheduler.context import Context

# The label's value is the UID of the workload.
ANALYSIS_LABEL = "stowage.dev/analysis-of"


def pod_name(owner: str, subject: Subject, analysis: Analysis, stage: str, attempt: int) -> str:
    stem = f"{subject.workload[:30]}-{analysis.name[:18]}".replace(".", "-")
    return f"{stem}-{digest_of([owner, subject.version, subject.group, analysis.name, stage, attempt])}"


def find(context: Context, subject: Subject, analysis: Analysis, stage: str, attempt: int) -> Pod | None:
    name = pod_name(context.workload.uid, subject, analysis, stage, attempt)
    return context.snapshot.pods.get((subject.namespace, name))


def from_template(template: Json, subject: Subject, name: str) -> Json:
    """Build the pod. Its containers get the variables of a query, as STOWAGE_VERSION and so on."""
    metadata, spec = copy.deepcopy(template.get("metadata") or {}), copy.deepcopy(template["spec"])
    variables = [{"name": f"STOWAGE_{key.upper()}", "value": value} for key, value in subject.variables.items()]
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        own = container.get("env") or []
        container["env"] = [each for each in variables if all(each["name"] != it.get("name") for it in own)] + own
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"name": name, "namespace": subject.namespace},
        "spec": spec | {"restartPolicy": "Never", "schedulerName": names.SCHEDULER_NAME},
    }


def manifest(
    workload: Workload, revision: Revision, subject: Subject, analysis: Analysis, state: AnalysisState
) -> Json:
    attempt = state.verdicts.get(analysis.name, Verdict()).breaches
    name = pod_name(workload.uid, subject, analysis, state.stage, attempt)
    pod = from_template(analysis.template or {}, subject, name)
    pod["metadata"].setdefault("labels", {})[ANALYSIS_LABEL] = workload.uid
    owner = {"name": workload.version_name(revision.number), "uid": revision.uid, "controller": True}
    pod["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "ControllerRevision", **owner}]
    return pod


def observe(context: Context, subject: Subject, analysis: Analysis, stage: str, verdict: Verdict) -> Verdict:
    """Return the verdict as the stage's pod leaves it. A pod that was evicted or deleted proves nothing."""
    pod = find(context, subject, analysis, stage, verdict.breaches)
    if pod is None or verdict.breaches >= analysis.failures or (verdict.result, verdict.stage) == ("pass", stage):
        return verdict
    if _is_disrupted(pod):
        new = Verdict("unknown", f"pod {pod.name} was stopped before it ended, and runs again")
    elif pod.phase == "Succeeded":
        new = Verdict("pass", f"pod {pod.name} succeeded")
    elif pod.phase == "Failed":
        new = Verdict("breach", f"pod {pod.name} failed: {pod.failure or pod.reason}".removesuffix(": "))
    else:
        why = pod.waiting_message or pod.failure or context.snapshot.memory.start_failures.get(pod.uid, "")
        new = Verdict("pending", f"pod {pod.name} has not ended: {why}".removesuffix(": "))
    new = new._replace(
        message=shortened(new.message), stage=stage, breaches=verdict.breaches + (new.result == "breach")
    )
    return verdict if new._replace(at=verdict.at) == verdict else new._replace(at=context.now)


def unwanted(context: Context, revisions: tuple[Revision, ...]) -> list[Pod]:
    """Return the pods that no verdict waits for. One that failed stays for its log, as long as its revision."""
    workload, pods, awaited = context.workload, dict[str, Pod](), set[str]()
    for revision in (each for each in revisions if each.rollout.analysis):
        owned = context.snapshot.pods.owned_by(workload.namespace, f"{workload.namespace}/{revision.uid}")
        pods |= {pod.name: pod for pod in owned if ANALYSIS_LABEL in pod.labels and not pod.deleting}
        for group, state in revision.rollout.analysis.items() if revision.rollout.active else ():
            subject = Subject(workload.namespace, workload.name, group, revision.number, "")
            awaited |= {
                pod_name(workload.uid, subject, analysis, state.stage, verdict.breaches)
                for analysis in revision.spec.by_name[group].update.analysis
                if (verdict := state.verdicts.get(analysis.name)) and verdict.result != "pass"
            }
    return [pod for pod in pods.values() if _is_disrupted(pod) or not (pod.name in awaited or pod.phase == "Failed")]


def _is_disrupted(pod: Pod) -> bool:
    """Whether something other than its own run ended the pod. A container may well exit with 0 when told to stop."""
    return pod.deleting or (pod.finished and (pod.disrupted_at is not None or pod.refused_by_node))
