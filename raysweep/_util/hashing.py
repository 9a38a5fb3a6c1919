"""Hashes of contents, for ids."""

import hashlib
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
