"""Whole files under one root, which is a folder or a URI."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import pyarrow as pa
from pyarrow import fs

from raysweep.errors import InputError, StorageError


class Files(Protocol):
    """Paths are relative to the root and use forward slashes."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes) -> None:
        """Replace the file in one step: a reader sees all of the old content or all of the new."""

    def exists(self, path: str) -> bool: ...

    def names(self, folder: str) -> list[str]:
        """What the folder holds, sorted and without unfinished files; nothing if it is missing."""

    def remove(self, path: str) -> None:
        """Delete a file or a whole folder, if it is there."""


class ArrowFiles:
    def __init__(self, location: str) -> None:
        if "://" in location:
            if "@" in location.split("/")[2]:
                raise InputError("--out: a key in a URI would end up in logs. Put it in the environment instead.")
            try:
                self._system, root = fs.FileSystem.from_uri(location)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{location}: this URI cannot be opened ({error}).") from None
        else:
            self._system, root = fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
        self.root = root.rstrip("/")
        self.is_local = isinstance(self._system, fs.LocalFileSystem)
        self.location = self.root if self.is_local else location.partition("?")[0].rstrip("/")

    def make_private(self) -> None:
        """Create a local root for its owner alone. A folder that holds other things keeps its permissions."""
        if not self.is_local:
            return
        try:
            _make_folder(Path(self.root))
            if not self.names(""):
                Path(self.root).chmod(0o700)
        except OSError as error:
            raise InputError(f"{self.location}: the results folder cannot be made ({error.strerror}).") from None

    def read(self, path: str) -> bytes:
        with self._trying("read", path), self._system.open_input_stream(self._full(path), compression=None) as stream:
            return stream.read()

    def write(self, path: str, content: bytes) -> None:
        folder, name = self._full(path).rsplit("/", 1)
        temporary = f"{folder}/.{name}.{secrets.token_hex(4)}"
        try:
            if self.is_local:
                _make_folder(Path(folder))
                Path(temporary).touch(0o600)
            with self._system.open_output_stream(temporary, compression=None) as stream:
                stream.write(content)
            self._system.move(temporary, f"{folder}/{name}")
        except OSError as error:
            with suppress(OSError):
                self._system.delete_file(temporary)
            raise self._failure("write", path, error) from None

    def exists(self, path: str) -> bool:
        with self._trying("look for", path):
            return self._system.get_file_info(self._full(path)).type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        with self._trying("list", folder or "its contents"):
            items = self._system.get_file_info(fs.FileSelector(self._full(folder).rstrip("/"), allow_not_found=True))
        return sorted(item.base_name for item in items if item.base_name[0] != ".")

    def sizes(self, folder: str) -> dict[str, int]:
        """Of every finished file below the folder, by its path."""
        with self._trying("list", folder):
            items = self._system.get_file_info(fs.FileSelector(self._full(folder), True, recursive=True))
        return {
            item.path[len(self.root) + 1 :]: item.size for item in items if item.is_file and item.base_name[0] != "."
        }

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        with self._trying("read", path), self._system.open_input_file(self._full(path)) as file:
            return file.read_at(size, offset)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._trying("delete", path):
            kind = self._system.get_file_info(self._full(path)).type
            if kind != fs.FileType.NotFound:
                (self._system.delete_dir if kind == fs.FileType.Directory else self._system.delete_file)(
                    self._full(path)
                )

    def _full(self, path: str) -> str:
        return f"{self.root}/{path}"

    @contextmanager
    def _trying(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            raise self._failure(action, path, error) from None

    def _failure(self, action: str, path: str, error: OSError) -> StorageError:
        cause = os.strerror(error.errno) if error.errno else str(error)
        return StorageError(
            f"{self.location}: could not {action} {path} ({cause}). Finished work is kept: "
            "put this right and run the same command again."
        )


def _make_folder(path: Path) -> None:
    """For its owner alone, whatever the process's umask, as are any parents that it lacks."""
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
