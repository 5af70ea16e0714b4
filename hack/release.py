#!/usr/bin/env python3
"""Build a release's wheel and chart. It publishes nothing, and prints NAME=VALUE lines for the workflow that does."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from stowage import __version__
from stowage.errors import StowageError
from stowage.sandbox import packages

PROJECT = Path(__file__).resolve().parents[1]
CHART = PROJECT / "charts" / "stowage"

_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
# The comment goes too, since it says to build an image.
_DEFAULT_IMAGE = re.compile(r"^(?:  #.*\n)*  repository: stowage$", re.MULTILINE)


def check_versions(tag: str) -> None:
    if not re.fullmatch(r"v[0-9]+\.[0-9]+\.[0-9]+", tag):
        raise StowageError(f"a release's tag looks like v1.2.3, not {tag!r}")
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    versions = {
        "__version__ in operator/stowage/__init__.py": __version__,
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
    }
    if wrong := [f"{place} is {version}" for place, version in versions.items() if f"v{version}" != tag]:
        raise StowageError(f"the tag is {tag}, but {', and '.join(wrong)}")


def image_repository(registry: str, repository: str) -> str:
    """Lower case, which an image's name must be and a repository's need not."""
    if not re.fullmatch(r"[\w-]+(?:\.[\w-]+)+(?::[0-9]+)?|[\w-]+:[0-9]+", registry, re.ASCII):
        raise StowageError(f"--registry must be a host such as registry.example.com, not {registry!r}")
    if not re.fullmatch(f"{_PART}/{_PART}", repository.lower()):
        raise StowageError(f"--repository must be an OWNER/NAME that can name an image, not {repository!r}")
    return f"{registry}/{repository}".lower()


def build_wheel(folder: Path) -> None:
    _run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={folder}", PROJECT)


def build_chart(folder: Path, image: str) -> None:
    """The chart, with the published image as its default."""
    helm = packages.fetch("kubernetes-helm") / "helm"
    with tempfile.TemporaryDirectory() as scratch:
        chart = Path(shutil.copytree(CHART, Path(scratch) / "stowage"))
        values, count = _DEFAULT_IMAGE.subn(f"  repository: {image}", (chart / "values.yaml").read_text())
        if count != 1:
            raise StowageError("cannot find the default of image.repository in the chart's values.yaml")
        (chart / "values.yaml").write_text(values)
        _run(helm, "lint", "--strict", f"--kube-version={packages.KUBERNETES_VERSION}", chart)
        _run(helm, "package", chart, f"--destination={folder}")


def _run(*command: object) -> None:
    words = [str(word) for word in command]
    if code := subprocess.call(words, stdout=sys.stderr):
        raise StowageError(f"`{' '.join(words)}` exited with {code}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tag", help="such as v1.2.3; the package and the chart must have this version")
    parser.add_argument("--registry", required=True, help="the host of the image and the chart")
    parser.add_argument("--repository", required=True, metavar="OWNER/NAME", help="their name there")
    parser.add_argument("--output", type=Path, default=PROJECT / "dist", help="where the files go (default: dist)")
    arguments = parser.parse_args()
    check_versions(arguments.tag)
    image = image_repository(arguments.registry, arguments.repository)
    build_wheel(arguments.output)
    build_chart(arguments.output, image)
    print(f"image={image}:{__version__}\ncharts=oci://{image}/charts")


if __name__ == "__main__":
    try:
        main()
    except StowageError as error:
        sys.exit(f"Error: {error}")
