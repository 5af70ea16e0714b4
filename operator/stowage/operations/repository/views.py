"""What `stowage assess` returns."""

from stowage.importers.findings import Finding, Verdict
from stowage.operations.repository.formats import Format
from stowage.operations.views import Internal, View


class FindingView(View):
    code: str
    line: int | None
    message: str
    fix: str


class FileView(View):
    path: str
    format: Format
    verdict: Verdict
    findings: list[FindingView]
    name: Internal[str]  # The job's name, or the name that the stack was given.
    sources: Internal[list[Finding]]


class Step(View):
    title: str
    code: str
    files: list[str]
    unblocks: list[str]  # The files that need nothing else after this step and those before it.
    findings: Internal[list[Finding]]


class Assessment(View):
    files: list[FileView]
    steps: list[Step]
    passed_over: int

    @property
    def is_clean(self) -> bool:
        return all(file.verdict in ("whole", "replace") for file in self.files)
