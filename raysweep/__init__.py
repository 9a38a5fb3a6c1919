"""Sweep clinical models and test whether their attention can be trusted as an explanation."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from raysweep._util.lazy import on_first_use
from raysweep.errors import InputError, StorageError

if TYPE_CHECKING:
    from raysweep.api import check, load, open_results, predict, run
    from raysweep.evidence.answer import Evidence
    from raysweep.inference.model import Model
    from raysweep.results.frames import Results

__all__ = [
    "Evidence",
    "InputError",
    "Model",
    "Results",
    "StorageError",
    "check",
    "load",
    "open_results",
    "predict",
    "run",
]
__getattr__ = on_first_use(
    __name__,
    **dict.fromkeys(("check", "load", "open_results", "predict", "run"), ".api"),
    Evidence=".evidence.answer",
    Model=".inference.model",
    Results=".results.frames",
)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a command such as `raysweep.check` must not put its module in the function's place."""
        if not (name in ("check", "predict") and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
