"""Sweep clinical models and test whether their attention can be trusted as an explanation."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from raysweep._util.lazy import on_first_use
from raysweep.errors import InputError, StorageError

if TYPE_CHECKING:
    from raysweep.api import check, open_results, predict, run
    from raysweep.results.frames import Results

__all__ = ["InputError", "Results", "StorageError", "check", "open_results", "predict", "run"]
__getattr__ = on_first_use(
    __name__, run=".api", check=".api", predict=".api", open_results=".api", Results=".results.frames"
)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a command such as `raysweep.check` must not put its module in the function's place."""
        if not (name in ("check", "predict") and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
