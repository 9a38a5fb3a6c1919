"""Whole files under one root, which is a folder or a URI."""

import os
import secrets
from contextlib import suppress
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
            try:
                self._system, root = fs.FileSystem.from_uri(location)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{location}: this URI cannot be opened ({error}).") from None
        else:
            self._system, root = fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
        self.root = root.rstrip("/")
        self.is_local = isinstance(self._system, fs.LocalFileSystem)
        self.location = self.root if self.is_local else location

    def make_private(self) -> None:
        """Create a local root for its owner alone. A folder that holds other things keeps its permissions."""
        if not self.is_local:
            return
        try:
            Path(self.root).mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.names(""):
                Path(self.root).chmod(0o700)
        except OSError as error:
            raise InputError(f"{self.location}: the results folder cannot be made ({error.strerror}).") from None

    def read(self, path: str) -> bytes:
        with self._system.open_input_stream(f"{self.root}/{path}", compression=None) as stream:
            return stream.read()

    def write(self, path: str, content: bytes) -> None:
        folder, name = f"{self.root}/{path}".rsplit("/", 1)
        temporary = f"{folder}/.{name}.{secrets.token_hex(4)}"
        try:
            if self.is_local:
                self._system.create_dir(folder)
            with self._system.open_output_stream(temporary, compression=None) as stream:
                stream.write(content)
            self._system.move(temporary, f"{folder}/{name}")
        except OSError as error:
            with suppress(OSError):
                self._system.delete_file(temporary)
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise StorageError(
                f"{self.location}: could not write {path} ({cause}). Finished work is kept: "
                "put this right and run the same command again."
            ) from None

    def exists(self, path: str) -> bool:
        return self._system.get_file_info(f"{self.root}/{path}").type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        selector = fs.FileSelector(f"{self.root}/{folder}".rstrip("/"), allow_not_found=True)
        return sorted(item.base_name for item in self._system.get_file_info(selector) if item.base_name[0] != ".")

    def remove(self, path: str) -> None:
        is_folder = self._system.get_file_info(f"{self.root}/{path}").type == fs.FileType.Directory
        with suppress(FileNotFoundError):
            (self._system.delete_dir if is_folder else self._system.delete_file)(f"{self.root}/{path}")
