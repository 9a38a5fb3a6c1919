"""Chained ids (cohort → tokens → trial → analysis), and the hashes of contents that they start from."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def digest(*columns: Any) -> str:
    """A hash of the values in some columns, and of nothing about how they are held."""
    total = hashlib.sha256()
    for column in columns:
        total.update("".join(f"{len(text)}:{text}" for text in map(str, np.asarray(column).tolist())).encode() + b";")
    return total.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def chained_id(kind: str, revision: int, parent: str | None, settings: Mapping[str, Any]) -> str:
    """Hash what decides a result, and never a path or a resource.

    Stored results are found by this id, so a setting added in a later version must be left out of `settings` while it
    has its default value.
    """
    description = json.dumps([kind, revision, parent, settings], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(description.encode()).hexdigest()[:20]
