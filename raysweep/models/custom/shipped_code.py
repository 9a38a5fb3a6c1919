"""Importing a user's code afresh, and sending it with their model to a worker that does not have it.

The source itself is sent. cloudpickle's pickling by value fails on a module that holds a lock or a connection, caches
a function, or imports another inside a function.
"""

import io
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import invalidate_caches
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from raysweep.models.custom.protocol import ModelError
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
    """A function of no arguments that gives the model."""
    sources: dict[str, Source]

    def unpack(self) -> Any:
        """The modules replace any of the same names, such as an earlier shipment's."""
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if not isinstance(finder, Shipment))]
        for name in self.sources:
            sys.modules.pop(name, None)
        return registered(cloudpickle.loads(self.pickled)())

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


class Unpacked:
    """The modules that have been unpacked so far, for a model that stays loaded."""

    def __init__(self) -> None:
        self._finders = [finder for finder in sys.meta_path if isinstance(finder, Shipment)]
        self._names = [name for finder in self._finders for name in finder.sources]
        self._modules = {name: sys.modules[name] for name in self._names if name in sys.modules}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Its code may import them as it runs, and another model may have others of the same names."""
        outside = self._taken_out()
        sys.meta_path[:0] = self._finders
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            self._modules = self._taken_out()
            sys.modules.update(outside)
            if self._finders:
                sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, Shipment)]

    def _taken_out(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self._names if name in sys.modules}


@contextmanager
def importing(import_path: str, folder: Path) -> Iterator[Callable[[Callable[[], Any]], Shipment]]:
    """Yields what ships a function with the model's package, and whatever else it brings in that is not installed."""
    path, package = list(sys.path), import_path.partition(":")[0].split(".")[0]
    if package == "__main__":
        raise ModelError("its code must be in a file that can be imported, since its id hashes that file")
    # A notebook may have imported them already, and the files may have changed since.
    set_aside = {name: sys.modules.pop(name) for name in _imported_from_loose_files()}
    earlier = set(sys.modules)

    def users_modules() -> set[str]:
        names = set()
        for name, module in list(sys.modules.items()):
            top = name.split(".")[0]
            if (place := _source_of(module)) and (top == package or not (name in earlier or _is_installed(top, place))):
                names.add(name)
        return names

    def shipped(build: Callable[[], Any]) -> Shipment:
        sources = {name: Source.of(sys.modules[name]) for name in sorted(users_modules())}
        _Pickler(content := io.BytesIO()).dump(build)
        return Shipment(content.getvalue(), sources)

    sys.path[:0] = [str(folder.absolute()), str(Path.cwd())]
    invalidate_caches()
    try:
        yield shipped
    finally:
        for name in users_modules() - earlier:  # so that the next model's code is found afresh
            del sys.modules[name]
        sys.modules.update(set_aside)
        sys.path[:] = path


def _imported_from_loose_files() -> list[str]:
    """The modules that are safe to import afresh: plain Python, from no folder that packages are installed in."""
    origins = {
        name: getattr(getattr(module, "__dict__", {}).get("__spec__"), "origin", None)
        for name, module in list(sys.modules.items())
    }
    tops = {name for name in origins if "." not in name} - {"__main__"}
    tops -= {name.split(".")[0] for name, origin in origins.items() if str(origin).endswith((".so", ".pyd"))}
    places = {top: place for top in tops if (place := _source_of(sys.modules[top])) and not _is_installed(top, place)}
    roots = {top: place.parents[place.name == "__init__.py"] for top, place in places.items()}
    loose = {top for top, root in roots.items() if not any(root.glob("*.dist-info"))}
    return [name for name in origins if name.split(".")[0] in loose]


def _source_of(module: Any) -> Path | None:
    """Its Python file, or its folder if it has no __init__.py."""
    if (spec := getattr(module, "__dict__", {}).get("__spec__")) is None:
        return None
    if spec.origin is None:
        return next(map(Path, spec.submodule_search_locations or ()), None)
    return Path(spec.origin) if spec.origin.endswith(".py") else None


def _is_installed(package: str, place: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return package == "raysweep" or any(map(place.is_relative_to, folders))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Once asked for its hidden states, a Hugging Face model keeps hooks that reach a global context variable."""
        if any(isinstance(part, ContextVar) for part in getattr(value, "__dict__", {}).values()):
            home = sys.modules[type(value).__module__]
            if names := [name for name, member in vars(home).items() if member is value]:
                return pkgutil.resolve_name, (f"{home.__name__}:{names[0]}",)
        return super().reducer_override(value)
