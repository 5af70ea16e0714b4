"""Rendering the Helm chart."""

import json
from pathlib import Path

import yaml

from stowage.sandbox import packages
from tests.support.live.cluster import run_program

CHART = Path(__file__).parents[2] / "charts" / "stowage"


def helm(*arguments, **options):
    return run_program([packages.fetch("kubernetes-helm") / "helm", *arguments], **options)


def render(values=None, *flags, name="stowage", namespace="stowage-system"):
    """The chart's objects, hooks included. Values that the schema refuses raise AssertionError."""
    command = ["template", name, CHART, f"--namespace={namespace}", "--values=-", *flags]
    return [each for each in yaml.safe_load_all(helm(*command, input=json.dumps(values or {})).stdout) if each]
