"""An object with the source of the modules that define it, for a worker that does not have them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from raysweep.models.pretrained.hub import registered


@dataclass(frozen=True)
class Source(SourceLoader):
    file: str
    code: bytes
    folders: list[str] | None
    """A package's path."""

    @classmethod
    def of(cls, module: ModuleType) -> "Source":
        file, folders = getattr(module, "__file__", None), getattr(module, "__path__", None)
        code = Path(file).read_bytes() if file else b""  # a folder with no __init__.py
        return cls(file or module.__name__, code, None if folders is None else list(folders))

    def get_filename(self, fullname: str) -> str:
        return self.file

    def get_data(self, path: str) -> bytes:
        return self.code


@dataclass(frozen=True)
class Shipment(MetaPathFinder):
    """It travels through memory, and is never stored."""

    pickled: bytes
    sources: dict[str, Source]

    def unpack(self) -> Any:
        """The modules replace any of the same names, such as an earlier shipment's."""
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if not isinstance(finder, Shipment))]
        for name in self.sources:
            sys.modules.pop(name, None)
        return registered(cloudpickle.loads(self.pickled))

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (source := self.sources.get(fullname)) is None:
            return None
        return spec_from_file_location(fullname, source.file, loader=source, submodule_search_locations=source.folders)


@contextmanager
def shipments_undone() -> Iterator[None]:
    """For a process that is not a worker: afterwards, it has its own modules again."""
    before = dict(sys.modules)
    try:
        yield
    finally:
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, Shipment)]
        for name, module in list(sys.modules.items()):
            if isinstance(getattr(module, "__dict__", {}).get("__loader__"), Source):
                del sys.modules[name]
        sys.modules.update({name: module for name, module in before.items() if name not in sys.modules})
