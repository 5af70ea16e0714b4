"""Builds the immutable Secrets that an import generates. A new value gets a new name, so it rolls out and reverts."""

import base64
import hashlib
import re
from functools import lru_cache

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.naming import legal_name

DATA_KEY = "value"
MAX_BYTES = 1 << 20

_DIGEST_BYTES = 4
_DIGEST = re.compile(rf"-[0-9a-f]{{{2 * _DIGEST_BYTES}}}")


def generated_secret(name: str, content: bytes, workload: Json | None = None) -> Json:
    """Build the Secret that holds `content` for a secret's name. With `workload`, it belongs to that workload alone."""
    stem = legal_name(name)
    labels = {names.SECRET_LABEL: name if names.is_label_value(name) else stem}
    if workload:
        labels |= {names.WORKLOAD_LABEL: workload["metadata"]["name"], names.KIND_LABEL: workload["kind"]}
        stem = f"{workload['metadata']['name']}-{stem}"
    digest = _digest(content, salt=" ".join(labels.values()))
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{stem}-{digest}", "labels": labels},
        "immutable": True,
        "data": {DATA_KEY: base64.b64encode(content).decode()},
    }


@lru_cache(maxsize=64)
def _digest(content: bytes, salt: str) -> str:
    """Hash slowly, because whoever reads a pod sees the digest and can test guesses against it."""
    return hashlib.scrypt(content, salt=salt.encode(), n=1 << 10, r=8, p=1, dklen=_DIGEST_BYTES).hex()


def is_named_after(secret: str, name: str) -> bool:
    """Whether a Secret's name is that of the secret `name`, with or without a digest."""
    stem = legal_name(name)
    return secret == stem or (secret.startswith(stem) and _DIGEST.fullmatch(secret, len(stem)) is not None)
