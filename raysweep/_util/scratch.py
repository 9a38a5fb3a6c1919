"""The private folder for whatever is needed only while a command runs."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysweep.errors import InputError


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # Not under TMPDIR: Ray keeps its sockets here, and their paths must fit in about 100 characters.
    base = os.environ.get("RAY_TMPDIR", "/tmp")
    if not (Path(base).is_dir() and os.access(base, os.W_OK)):
        raise InputError(f"{base}: temporary files cannot be kept here. Set RAY_TMPDIR to a folder that exists.")
    with tempfile.TemporaryDirectory(prefix="raysweep-", dir=base, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
