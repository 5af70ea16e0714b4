"""Keeps the middlewares of what `--skip` leaves out. They are often defined on the router, and used by every site."""

from collections.abc import Sequence
from dataclasses import replace

from stowage.importers.findings import Code
from stowage.importers.report import Report
from stowage.importers.routes.sources import Label, RoutedService, middleware_of


def lend_middlewares(report: Report, service: RoutedService, unknown: Sequence[Label]) -> None:
    """Hand over the service's middlewares, but none with a label in `unknown`, as it might guard less without it."""
    incomplete = {middleware_of(label.key): label.place for label in unknown}
    for name, place in incomplete.items():
        what = f"other services cannot use the middleware {name}, since a variable in it has no value"
        report.warn(place, what, code=Code.NOTE)
    if labels := tuple(label for label in service.labels if middleware_of(label.key) not in incomplete):
        report.routed.append(replace(service, labels=labels, is_skipped=True))
