"""hack/release.py builds what a tag publishes."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from stowage import __version__
from tests.support.chart import helm
from tests.support.live.cluster import run_program

SCRIPT = Path(__file__).parents[2] / "hack" / "release.py"
TAG = f"v{__version__}"


def release(
    folder: Path, tag: str = TAG, registry: str = "registry.example.com", repository: str = "Some-Owner/Stowage"
) -> subprocess.CompletedProcess[str]:
    flags = [f"--registry={registry}", f"--repository={repository}", f"--output={folder}"]
    return run_program([sys.executable, SCRIPT, tag, *flags], check=False)


def test_a_release_is_a_wheel_and_a_chart_whose_pods_run_the_published_image(tmp_path: Path) -> None:
    repository = "registry.example.com/some-owner/stowage"

    done = release(tmp_path)

    assert done.stdout == f"image={repository}:{__version__}\ncharts=oci://{repository}/charts\n", done.stderr
    chart, wheel = sorted(tmp_path.iterdir())
    assert (chart.name, wheel.name) == (
        f"stowage-{__version__}.tgz",
        f"stowage_operator-{__version__}-py3-none-any.whl",
    )
    assert "stowage/cli/main.py" in zipfile.ZipFile(wheel).namelist()
    rendered = helm("template", chart, "--include-crds", "--set=operator.stickyDisks=true").stdout
    objects = [each for each in yaml.safe_load_all(rendered) if each]
    pods = {each["kind"]: each["spec"]["template"]["spec"] for each in objects if "template" in each.get("spec", {})}
    assert pods.keys() == {"DaemonSet", "Deployment", "Job"}
    assert {each["image"] for pod in pods.values() for each in pod["containers"]} == {f"{repository}:{__version__}"}
    assert "CustomResourceDefinition" in {each["kind"] for each in objects}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"tag": "v99.0.0"}, f"the tag is v99.0.0, but __version__ in operator/stowage/__init__.py is {__version__}"),
        ({"tag": __version__}, "a release's tag looks like v1.2.3"),
        ({"registry": ""}, "--registry must be a host"),
        ({"registry": "https://registry.example.com"}, "--registry must be a host"),
        ({"repository": "stowage"}, "--repository must be an OWNER/NAME"),
    ],
)
def test_bad_input_builds_nothing(tmp_path: Path, arguments: dict[str, str], complaint: str) -> None:
    done = release(tmp_path, **arguments)

    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert complaint in done.stderr
