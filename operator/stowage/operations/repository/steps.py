"""Groups findings into steps, and orders those so that each unblocks the most files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from stowage.importers.findings import Code, Finding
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
# Fixes that start with the same words are one step, whatever names and numbers follow.
_SAME_WORDS = 3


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
    if finding.code is Code.FLAG and (flag := _FLAG.search(finding.fix)):
        return finding.code, flag[0]
    return finding.code, " ".join(_advice(finding).split()[:_SAME_WORDS])


def _title(key: _Key, findings: list[Finding]) -> str:
    code, topic = key
    if code in _TITLES:
        return _TITLES[code]
    if code is Code.FLAG and _FLAG.fullmatch(topic):
        return f"Pass {topic}"
    texts = [_advice(each).split() for each in findings]
    common = [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*texts, strict=False))]
    title = " ".join(common).rstrip(",;") + (" ..." if len(common) < max(map(len, texts)) else "")
    return title[:1].upper() + title[1:]


def _advice(finding: Finding) -> str:
    """Return the fix, or for a finding that has none what to look at."""
    if finding.code is Code.PLUMBING:
        return finding.fix.partition(", and pass --skip")[0]
    key = re.sub(r"\[.*", "", finding.place.path.rpartition(".")[2])
    return finding.fix if len(finding.fix.split()) > 2 else f"do without {key or 'this'}: {finding.what}"
