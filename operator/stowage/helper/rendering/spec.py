"""The helper's arguments. They are stored in pod templates, so fields may be added but never changed."""

import json
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Template:
    text: str  # The path of the template itself.
    destination: str
    task: str  # The container's name.
    owner: str = ""  # JOB/TASK, which ends the path of what Vault issues to the task.
    delimiters: list[str] = field(default_factory=lambda: ["{{", "}}"])
    mode: int = 0o644
    uid: int = -1
    gid: int = -1
    in_place: bool = False  # A container mounts the file itself, so it would not see a new one.
    strict_keys: bool = False
    variables: dict[str, str] = field(default_factory=dict)  # The helper's variable for each that the template reads.
    stores: dict[str, str] = field(default_factory=dict)  # The folder for each Read's key.
    addresses: dict[str, list[Any]] = field(default_factory=dict)  # The host and port for a Query's key.
    lists: dict[str, str] = field(default_factory=dict)  # The SRV name for a Query's key.
    files: dict[str, str] = field(default_factory=dict)  # The path for each argument of `file`.
    env_file: str = ""  # Where to write the variables for the kubelet, a shell or the launcher.
    for_shell: bool = False
    launcher: str = ""  # The folder to copy the launcher to, if it is what reads `env_file`.
    is_fixed: bool = False  # `text` is the finished file.
    change_mode: str = "noop"
    signal: str = ""
    script: list[str] = field(default_factory=list)
    script_timeout: float = 5
    fail_on_error: bool = False
    kill_timeout: float = 5
    splay: float = 5
    min_wait: float = 0
    max_wait: float = 0

    def as_argument(self) -> str:
        defaults = {
            each.name: each.default if each.default_factory is MISSING else each.default_factory()
            for each in fields(self)
        }
        return json.dumps({key: value for key, value in asdict(self).items() if value != defaults[key]})

    @classmethod
    def from_argument(cls, text: str) -> "Template":
        return cls(**json.loads(text))
