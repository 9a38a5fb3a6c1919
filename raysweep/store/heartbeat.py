"""A live sweep's sign of life. It is removed when the sweep ends, so one that is left shows a sweep that stopped."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from raysweep.errors import StorageError
from raysweep.store.files import Files

FOLDER = "status"
_LOOK_SECONDS, _WRITE_SECONDS, _SILENT_SECONDS = 1, 15, 90


@contextmanager
def beating(files: Files, sweep_id: str, describe: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """`describe` is called every second, from another thread."""
    path, ended = f"{FOLDER}/{sweep_id}.json", threading.Event()
    who = {"host": socket.gethostname(), "system": _system(), "pid": os.getpid(), "began": time.time()}

    def write(state: dict[str, Any]) -> None:
        with suppress(StorageError):  # the sweep's own writes will say so
            files.write(path, json.dumps(who | state | {"time": time.time()}).encode())

    def beat(last: dict[str, Any]) -> None:
        written = time.monotonic()
        while not ended.wait(_LOOK_SECONDS):
            state = describe()
            if state["running"] != last["running"] or time.monotonic() - written > _WRITE_SECONDS:
                write(state)
                last, written = state, time.monotonic()

    write(first := describe())
    (thread := threading.Thread(target=beat, args=(first,), daemon=True)).start()
    try:
        try:
            yield
        finally:
            ended.set()
            thread.join()
    except BaseException:
        write(describe() | {"stopped": True})
        raise
    files.remove(path)


def last_beat(files: Files, sweep_id: str) -> dict[str, Any] | None:
    """With whether the sweep `is_alive`."""
    try:
        beat = json.loads(files.read(f"{FOLDER}/{sweep_id}.json"))
    except (FileNotFoundError, ValueError):
        return None
    is_gone = beat.get("stopped") or (beat["system"] and beat["system"] == _system() and not _lives(beat["pid"]))
    return beat | {"is_alive": not is_gone and time.time() - beat["time"] < _SILENT_SECONDS}


def is_running(files: Files, sweep_id: str) -> bool:
    return bool((beat := last_beat(files, sweep_id)) and beat["is_alive"])


def _system() -> str:
    """The same wherever a process id means the same process. Empty where that cannot be told."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return ""


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError as error:
        return isinstance(error, PermissionError)  # it is another user's
