"""Makes images of this machine's own files, so that no registry is needed."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path


def write_archive(archive: Path, name: str, paths: Mapping[str, Path], entrypoint: Sequence[str] = ()) -> None:
    """Write an image as `docker save` does. It has glibc's loader, and each file at its path."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as files:
        for loader in Path("/").glob("lib*/ld-linux*"):
            files.add(loader)
        for path, source in paths.items():
            files.add(source, path)
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Entrypoint": list(entrypoint)},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    contents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    with tarfile.open(archive, "w", copybufsize=2**20) as image:
        for member, content in {"layer.tar": layer.getvalue(), **contents}.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            image.addfile(entry, io.BytesIO(content))
