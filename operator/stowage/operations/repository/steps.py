"""Groups findings into steps, and orders those so that each unblocks the most files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from stowage.importers.findings import Code, Finding, Place
from stowage.operations.repository.views import FileView, Step

_Key = tuple[Code, str]
_TITLES = {
    Code.VARIABLE: "Give the variables their values",
    Code.FILE: "Supply the missing files",
    Code.SECRET: "Create the secrets",
    Code.CONFIG: "Create the configs",
    Code.CLAIM: "Provide the volumes and their data",
    Code.IMAGE: "Push the images",
    Code.TEMPLATE: "Render the templates",
    Code.CONFLICT: "Settle what several files claim",
    Code.SERVICE: "Add the services that are called",
    Code.NAME: "Change the names that will not resolve",
    Code.INVALID: "Correct the errors",
}
_FLAG = re.compile(r"--[a-z][a-z-]+")
_ONE_FORM = "--routes traefik"  # It settles all that the other forms cannot carry, so that is one step.
# Fixes that start with the same words are one step, whatever names and numbers follow.
_SAME_WORDS = 4


def plan_steps(files: Sequence[FileView]) -> list[Step]:
    members: dict[_Key, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    left: dict[str, set[_Key]] = defaultdict(set)
    for file in (each for each in files if each.verdict != "replace"):
        for finding in (each for each in file.sources if each.code is not Code.NOTE):
            members[key := _key(finding)][file.path].append(finding)
            left[file.path].add(key)
    steps = []
    while members:
        last_steps = Counter(next(iter(keys)) for keys in left.values() if len(keys) == 1)
        key = min(members, key=lambda each: (-last_steps[each], -len(members[each]), each))
        paths = members.pop(key)
        for path in paths:
            left[path].remove(key)
        findings = [finding for each in paths.values() for finding in each]
        unblocks = [path for path in paths if not left[path]]
        title = _title(key, findings)
        steps.append(Step(title=title, code=key[0], files=list(paths), unblocks=unblocks, findings=findings))
    return steps


def _key(finding: Finding) -> _Key:
    if finding.code in _TITLES:
        return finding.code, ""
    if _ONE_FORM in finding.fix:
        return Code.FLAG, _ONE_FORM
    if finding.code is Code.FLAG and (flag := _FLAG.search(finding.fix)):
        return finding.code, flag[0]
    advice = _advice(finding)
    return finding.code, advice if finding.code is Code.PLUMBING else " ".join(advice.split()[:_SAME_WORDS])


def _title(key: _Key, findings: list[Finding]) -> str:
    code, topic = key
    if code in _TITLES:
        return _TITLES[code]
    if code is Code.FLAG and _FLAG.match(topic):
        return f"Pass {topic}"
    if code is Code.PLUMBING:
        return f"Replace plumbing: {topic}"
    (commonest, _), *others = Counter(map(_example, findings)).most_common()
    return f"{commonest} (and the like)" if others else commonest


def _example(finding: Finding) -> str:
    key = re.sub(r"\[.*", "", finding.place.path.rpartition(".")[2])
    return Place("", None, key).message(finding.what, finding.fix)


def _advice(finding: Finding) -> str:
    return finding.fix.partition(", and pass --skip")[0] or _example(finding)
