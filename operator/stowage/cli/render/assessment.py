"""Prints the verdicts of `stowage assess`, and the findings step by step."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import get_args

from stowage.cli.render.text import print_table, safe, say
from stowage.importers.findings import Code, Finding, Place, Verdict
from stowage.operations.repository.views import Assessment
from stowage.operations.wording import abridged, plural

_PLACES_OF_NOTE = 3


def print_assessment(assessment: Assessment) -> None:
    files = assessment.files
    if files:
        rows = [
            (file.path, file.format, file.name, file.verdict, ", ".join(sorted({each.code for each in file.findings})))
            for file in files
        ]
        print_table(("FILE", "FORMAT", "NAME", "VERDICT", "FINDINGS"), rows)
        say()
    counts = Counter(file.verdict for file in files)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict))
    say(f"{verdicts}. Passed over: {plural(assessment.passed_over, 'other file')}.")
    steps = list(enumerate(assessment.steps, start=1))
    if steps:
        say()
        counted = [(number, len(step.unblocks), len(step.files), step.title) for number, step in steps]
        print_table(("STEP", "UNBLOCKS", "NEEDED BY", "WHAT TO DO"), counted)
    for number, step in steps:
        _print_findings(f"{number}. {step.title}", step.findings)
    _print_findings("To replace", [each for file in files if file.verdict == "replace" for each in file.sources])
    _print_findings(
        "Notes", [each for file in files for each in file.sources if each.code is Code.NOTE], _PLACES_OF_NOTE
    )


def _print_findings(title: str, findings: Iterable[Finding], most_places: int = sys.maxsize) -> None:
    """Print each fix once, below the messages that have it, and each message once, with its places."""
    fixes: dict[str, dict[str, dict[str, None]]] = {}
    for each in findings:
        message = Place("", None, each.place.path.rpartition(".")[2]).message(each.what)
        where = str(Place(each.place.file, each.place.line))
        fixes.setdefault(each.fix, {}).setdefault(message, {})[where] = None
    if fixes:
        say(f"\n{safe(title)}")
    for fix in sorted(fixes, key=lambda fix: not fix):
        for message, places in fixes[fix].items():
            say(safe(f"   {abridged(list(places), most_places)}: {message}"))
        if fix:
            say(safe(f"      Fix: {fix}"))
