"""How far a sweep has come, and its sign of life. It reads the manifest as plain data, and so starts quickly."""

import json
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import mean
from typing import Any

from raysweep.errors import StorageError
from raysweep.store.entries import REGRESSION, SUMMARY, AnalysisEntry
from raysweep.store.files import ArrowFiles, Files, side_by_side
from raysweep.store.manifest import read_manifest
from raysweep.store.parts import RECORD, Store, is_store, read_parquet, table_path

FOLDER = "status"
_LOOK_SECONDS, _WRITE_SECONDS, _SILENT_SECONDS = 1, 15, 90
# Named here, since the table of attention types would bring slow imports to `status`. Any other is learned.
_UNLEARNED = ("none", "uniform"), ("logodds",)
STATES = ("done", "running", "failed", "waiting")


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


def merit(encoder: str, attention: str, validation_roc_auc: float) -> tuple[object, ...]:
    """Learned attention comes first, then fixed attention, then none, then the regression; and in each, the score."""
    return encoder not in (REGRESSION, SUMMARY), *(attention not in kinds for kinds in _UNLEARNED), validation_roc_auc


def standing(out: str, sweep_id: str | None = None) -> dict[str, Any]:
    """As `raysweep status --json` prints it."""
    is_store(files := ArrowFiles(out))
    store = Store(files)
    manifest = read_manifest(store, files.location, sweep_id)
    beat = last_beat(files, manifest["sweep_id"]) or {}
    running: dict[str, str] = beat["running"] if beat.get("is_alive") else {}
    jobs = {job["id"]: job for job in manifest["jobs"]}
    trials = {key: job.get("card", job) for key, job in jobs.items() if "trial_id" in job.get("card", job)}
    shards = {trial_id: _shards(trial) for trial_id, trial in trials.items()}
    present = _present(files, [(kind, trial_id) for kind in ("trial", "failure") for trial_id in trials], shards)

    def state_of(trial_id: str) -> str:
        if ("trial", trial_id) in present and all(map(present.issuperset, shards[trial_id])):
            return "done"
        return "running" if trial_id in running else "failed" if ("failure", trial_id) in present else "waiting"

    states = {trial_id: state_of(trial_id) for trial_id in trials}
    for search in (key for key, job in jobs.items() if job["kind"] == "search"):
        states[search] = "running" if search in running else "done" if _has_chosen(files, search) else "waiting"
    counts = Counter(states.values())
    counts["waiting"] += beat.get("later", 0)
    every_shard = [shard for key, own in shards.items() if not trials[key].get("members") for shard in own]
    failed = [trial_id for trial_id, state in states.items() if state == "failed"]
    has_ended = not beat and not counts["waiting"]
    state = "running" if beat.get("is_alive") else "stopped" if not has_ended else "failed" if failed else "finished"
    return {
        "sweep_id": manifest["sweep_id"],
        "state": state,
        **{name: counts[name] for name in STATES},
        "shards": len(every_shard),
        "shards_done": sum(map(present.issuperset, every_shard)),
        "seconds_left": 0 if has_ended else beat.get("seconds_left"),
        "host": beat.get("host"),
        "seconds_silent": round(max(0, time.time() - beat["time"])) if beat else None,
        "working_on": [title for key, title in running.items() if states.get(key) == "running"],
        "failures": [
            {"trial_id": key, "title": jobs[key]["title"], "error": error}
            for key, error in zip(failed, side_by_side(store.failure, failed), strict=True)
        ],
        "best": _best(store, manifest, [trial for key, trial in trials.items() if ("trial", key) in present]),
    }


def _shards(trial: dict[str, Any]) -> list[list[tuple[str, str]]]:
    """For each run of test documents, its analyses' parts."""
    found: dict[range, list[tuple[str, str]]] = {}
    for name, analysis in trial.get("analyses", {}).items():
        for part, span in AnalysisEntry.model_validate(analysis).shards().items():
            found.setdefault(span, []).append((name, part))
    return list(found.values())


def _present(files: ArrowFiles, parts: list[tuple[str, str]], shards: dict[str, Any]) -> set[tuple[str, str]]:
    """On S3, a listing of a thousand names costs what one question does."""
    wanted = {*parts, *(part for own in shards.values() for shard in own for part in shard)}
    if files.is_local:
        return Store(files).present(wanted)
    listed = set[str]().union(*side_by_side(files.listing, {f"parts/{kind}" for kind, _ in wanted}))
    return {(kind, part) for kind, part in wanted if f"parts/{kind}/{part}/{RECORD}" in listed}


def _has_chosen(files: ArrowFiles, search: str) -> bool:
    path = table_path("searches", search)
    return files.exists(path) and any(read_parquet(files.read(path), ["chosen"])["chosen"].to_pylist())


def _best(store: Store, manifest: dict[str, Any], trained: Collection[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each task's best model, by its mean over its finished seeds and folds, with the first of those."""
    tasks = manifest["tasks"] | manifest["derived"]
    chosen = [card for card in trained if "family" in card and not (card.get("members") or card.get("source_id"))]
    configs: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for trial, record in zip(
        chosen, side_by_side(lambda one: store.record("trial", one["trial_id"]), chosen), strict=True
    ):
        if "validation_roc_auc" in record:
            task = tasks[trial["task"]].get("parent") or trial["task"]
            configs.setdefault((task, trial["encoder"], trial["attention"]), []).append(record)
    best: dict[str, dict[str, Any]] = {}
    merits: dict[str, tuple[object, ...]] = {}
    for (task, encoder, attention), records in configs.items():
        score = mean(record["validation_roc_auc"] for record in records)
        if task not in merits or merit(encoder, attention, score) > merits[task]:
            merits[task] = merit(encoder, attention, score)
            leading = min(records, key=lambda record: record["seed"])["trial_id"]
            who = {"task": task, "encoder": encoder, "attention": attention, "synthetic": tasks[task]["synthetic"]}
            best[task] = who | {"trial_id": leading, "trials": len(records), "validation_roc_auc": score}
    return list(best.values())
