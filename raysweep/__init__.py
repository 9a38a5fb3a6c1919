"""Sweep clinical models and test whether their attention can be trusted as an explanation."""

from typing import TYPE_CHECKING

from raysweep._util.lazy import on_first_use
from raysweep.errors import InputError, StorageError

if TYPE_CHECKING:
    from raysweep.api import open_results, run
    from raysweep.results.frames import Results

__all__ = ["InputError", "Results", "StorageError", "open_results", "run"]
__getattr__ = on_first_use(__name__, run=".api", open_results=".api", Results=".results.frames")
