"""`stowage convert --out`, with the real kubectl and API server."""

import yaml

from stowage.cli.main import exit_code
from tests.support.repository import serving, stack


def test_kubectl_builds_the_tree_and_the_api_server_accepts_it(cluster, tmp_path):
    (tmp_path / "api.nomad").write_text(serving("api", 8080))
    (tmp_path / "key.txt").write_text("s3cret")
    (tmp_path / "blog.yml").write_text(stack("secrets: [key]", "secrets:\n  key: {file: key.txt}"))
    tree = tmp_path / "out"
    assert exit_code(["convert", str(tmp_path), "--out", str(tree)]) == 0
    built = yaml.safe_load_all(cluster.kubectl("kustomize", str(tree)).stdout)
    assert sorted((each["kind"], each["metadata"].get("namespace", "")) for each in built) == [
        ("Job", ""),
        ("Namespace", ""),
        ("Secret", "blog"),
        ("Service", ""),
        ("Service", "blog"),
        ("Service", "blog"),
    ]

    # A dry run creates no namespace, so this tree uses one that exists.
    assert exit_code(["convert", str(tmp_path), "--out", str(tree), "-n", "default"]) == 0
    applied = cluster.kubectl("apply", "-k", str(tree), "--dry-run=server", "--validate=strict", "-n", "default")
    assert applied.stdout.count("created (server dry run)") == 5
