"""The private folder for whatever is needed only while a command runs."""

import errno
import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from raysweep.errors import InputError, StorageError

# A lock may hold on one machine alone, so a folder's name says whose it is. Ray's sockets need a short name.
_PREFIX = f"raysweep-{zlib.crc32(socket.gethostname().encode()) % 4096:03x}."
_LEAST_BYTES = 1_000_000


@contextmanager
def scratch_folder(base: str | None = None) -> Iterator[Path]:
    """It is removed however this process ends or, after a power cut, by the next that needs one."""
    parent = Path(base or os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp").absolute()
    variable = "RAY_TMPDIR" if os.environ.get("RAY_TMPDIR") else "TMPDIR"
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{parent}: temporary files cannot be kept here. Set {variable} to a folder that exists.")
    for left in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(left, fcntl.LOCK_NB):
            if left.lstat().st_uid == os.getuid():
                shutil.rmtree(left)
    with ExitStack() as stack:
        try:
            folder = _new_folder(parent, stack)
            stack.enter_context(_removed_when_this_process_ends(folder))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield folder
        except (InputError, StorageError):
            raise
        except Exception as error:  # each library has its own way of failing on a full disk
            if not (_lacks_room(error) or shutil.disk_usage(parent).free < _LEAST_BYTES):
                raise
            full = f"{parent}: the temporary folder is full. Make room, or set {variable} to another, and run again."
            raise StorageError(full) from None


def _lacks_room(error: BaseException | None) -> bool:
    causes = map(os.strerror, (errno.ENOSPC, errno.EDQUOT))
    return error is not None and (any(cause in str(error) for cause in causes) or _lacks_room(error.__context__))


def _new_folder(parent: Path, stack: ExitStack) -> Path:
    while True:  # its name may be taken, and another process may remove it before it is locked
        with suppress(FileExistsError, FileNotFoundError):
            (folder := parent / f"{_PREFIX}{secrets.token_hex(2)}").mkdir(0o700)
            stack.enter_context(_locked(folder))
            if folder.exists():
                return folder


@contextmanager
def _locked(folder: Path, without_waiting: int = 0) -> Iterator[None]:
    """Where the file system has no locks, no folder is ever taken for a dead run's."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        with suppress(*() if without_waiting else (OSError,)):
            fcntl.flock(handle, fcntl.LOCK_EX | without_waiting)
        yield
    finally:
        os.close(handle)


@contextmanager
def _removed_when_this_process_ends(folder: Path) -> Iterator[None]:
    """Signals are a Python caller's to handle, so a shell waits for this process's end of a pipe to close."""
    command = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _; exec rm -rf -- "$0"', str(folder)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()
