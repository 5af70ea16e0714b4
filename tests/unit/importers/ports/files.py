"""Loads small stacks and jobs from text."""

import textwrap
from pathlib import Path

from stowage.importers.load import Source, convert_sources, load_sources
from stowage.importers.options import ImportOptions
from stowage.importers.publishing import PublishRule


def load(*texts, publish=(), step=load_sources, **options):
    sources = [Source(Path(f"file-{position}"), textwrap.dedent(text)) for position, text in enumerate(texts)]
    rules = tuple(PublishRule.parse(rule) if isinstance(rule, str) else rule for rule in publish)
    return step(sources, ImportOptions(publish=rules, **options))


def convert(*texts, **options):
    return load(*texts, step=convert_sources, **options)


def stack(keys):
    return f"services: {{web: {{image: web, {keys}}}}}"


def port(label, **keys):
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return f'network {{\n port "{label}" {{\n {lines} }}\n}}\n'


def service(name, label, *tags, body=""):
    listed = ", ".join(f'"{tag}"' for tag in tags)
    return f'service {{\n name = "{name}"\n port = "{label}"\n tags = [{listed}]\n {body}\n}}\n'


def codes(imported, text):
    return [finding.code for finding in imported.findings if text in str(finding)]
