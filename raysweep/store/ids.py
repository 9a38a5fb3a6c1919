"""Chained ids: cohort → tokens → trial → analysis."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def chained_id(kind: str, revision: int, parent: str | None, settings: Mapping[str, Any]) -> str:
    """Hash what decides a result, and never a path or a resource.

    Stored results are found by this id, so a setting added in a later version must be left out of `settings` while it
    has its default value.
    """
    description = json.dumps([kind, revision, parent, settings], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(description.encode()).hexdigest()[:20]
