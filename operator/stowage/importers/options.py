"""The command-line options that affect how files are imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Publish = Literal["cluster", "nodeport", "loadbalancer"]


@dataclass(frozen=True)
class ImportOptions:
    variables: Mapping[str, str] = field(default_factory=dict)
    var_files: tuple[Path, ...] = ()
    env_files: tuple[Path, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    allow_partial: bool = False
    publish: Publish = "cluster"
    publish_flag: str = "--publish"  # The flag that sets `publish`, for hints.
    mhz_per_core: int = 1000
    namespace: str | None = None  # From `-n`. Without it, an object gets a namespace only if its file names one.
    stack: str | None = None  # The name given to `stack deploy`.
