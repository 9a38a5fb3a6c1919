"""Whole files under one root: a folder, a URI, or memory."""

import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
from pyarrow import fs

from raysweep.errors import InputError, StorageError

_REQUESTS_AT_ONCE = 16
# The pauses between ten attempts come to half a minute. With a delayed open, a small file is one request and not three.
_S3_ATTEMPTS, _S3_OPTIONS = 10, {"connect_timeout": 10, "request_timeout": 60, "allow_delayed_open": True}


class Files(Protocol):
    """Paths are relative to the root and use forward slashes."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes | bytearray) -> None:
        """Replace the file in one step: a reader sees all of the old content or all of the new."""

    def exists(self, path: str) -> bool: ...

    def existing(self, paths: Iterable[str]) -> set[str]:
        """Those that exist, asked about all at once."""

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
        if isinstance(self._system, fs.S3FileSystem):
            self._system = _patient_s3(self._system)
        self.root = root.rstrip("/")
        self.is_local = isinstance(self._system, fs.LocalFileSystem)
        self.location = self.root if self.is_local else location.partition("?")[0].rstrip("/")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrow's own pickle forgets how to retry."""
        vars(self).update(state)
        if isinstance(self._system, fs.S3FileSystem):
            self._system = _patient_s3(self._system)

    def within(self, folder: str) -> "ArrowFiles":
        inner = copy(self)
        inner.root, inner.location = f"{self.root}/{folder}", f"{self.location}/{folder}"
        return inner

    def make_private(self) -> None:
        """Create a local root for its owner alone. A folder that holds other things keeps its permissions."""
        if not self.is_local:
            return
        try:
            _make_folder(Path(self.root))
            if not self.names(""):
                Path(self.root).chmod(0o700)
        except OSError as error:
            raise InputError(f"{self.location}: the folder cannot be made ({error.strerror}).") from None

    def read(self, path: str) -> bytes:
        with self._trying("read", path), self._system.open_input_file(self._full(path)) as file:
            return _read(file, 0, file.size())

    def write(self, path: str, content: bytes | bytearray) -> None:
        folder, name = self._full(path).rsplit("/", 1)
        # An object store's put is atomic, and its move is a copy that can time out.
        target = f"{folder}/.{name}.{secrets.token_hex(4)}" if self.is_local else f"{folder}/{name}"
        try:
            if self.is_local:
                _make_folder(Path(folder))
                Path(target).touch(0o600)
            with self._system.open_output_stream(target, compression=None) as stream:
                stream.write(content)
            if self.is_local:
                self._system.move(target, f"{folder}/{name}")
        except OSError as error:
            raise self._failure("write", path, error) from None
        finally:
            if self.is_local:
                with suppress(OSError):
                    Path(target).unlink()

    def exists(self, path: str) -> bool:
        with self._trying("look for", path):
            return self._system.get_file_info(self._full(path)).type != fs.FileType.NotFound

    def existing(self, paths: Iterable[str]) -> set[str]:
        paths = list(paths)
        return set(compress(paths, (map if self.is_local else side_by_side)(self.exists, paths)))

    def names(self, folder: str) -> list[str]:
        with self._trying("list", folder or "its contents"):
            items = self._system.get_file_info(fs.FileSelector(self._full(folder).rstrip("/"), allow_not_found=True))
        return sorted(item.base_name for item in items if item.base_name[0] != ".")

    def sizes(self, folder: str) -> dict[str, int]:
        """Of every finished file below the folder, by its path."""
        return {path: size for path, (size, _) in self.listing(folder).items()}

    def listing(self, folder: str) -> dict[str, tuple[int, int]]:
        """As `sizes`, each with the time at which it was written."""
        with self._trying("list", folder or "its contents"):
            items = self._system.get_file_info(fs.FileSelector(self._full(folder).rstrip("/"), True, recursive=True))
        finished = (item for item in items if item.is_file and item.base_name[0] != ".")
        return {item.path[len(self.root) + 1 :]: (item.size, item.mtime_ns) for item in finished}

    def size_now(self, path: str) -> int | None:
        with self._trying("look for", path):
            return self._system.get_file_info(self._full(path)).size

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        with self._trying("read", path), self._system.open_input_file(self._full(path)) as file:
            return _read(file, offset, size)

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


def side_by_side(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On S3 the time is all waiting."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))


def _read(file: pa.NativeFile, offset: int, size: int) -> bytes:
    """Arrow does not retry a refusal by S3 whose text is longer than what was asked for."""
    for attempt in range(_S3_ATTEMPTS - 1):
        try:
            return file.read_at(size, offset)
        except OSError as error:
            if "Failed to flush response stream" not in str(error):
                raise
        time.sleep(0.05 * 2**attempt)
    return file.read_at(size, offset)


def _patient_s3(system: fs.S3FileSystem) -> fs.S3FileSystem:
    (options,) = system.__reduce__()[1]  # a URI cannot give these, and nothing else tells what it gave
    return fs.S3FileSystem(**options | _S3_OPTIONS, retry_strategy=fs.AwsDefaultS3RetryStrategy(_S3_ATTEMPTS))


def _make_folder(path: Path) -> None:
    """For its owner alone, whatever the process's umask, as are any parents that it lacks."""
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


class MemoryFiles:
    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            raise FileNotFoundError(path)
        return self._contents[path]

    def write(self, path: str, content: bytes | bytearray) -> None:
        self._contents[path] = bytes(content)

    def exists(self, path: str) -> bool:
        return path in self._contents

    def existing(self, paths: Iterable[str]) -> set[str]:
        return self._contents.keys() & paths

    def names(self, folder: str) -> list[str]:
        inside = (path.removeprefix(f"{folder}/") for path in self._contents if path.startswith(f"{folder}/"))
        return sorted({path.partition("/")[0] for path in inside})

    def remove(self, path: str) -> None:
        self._contents.pop(path, None)
