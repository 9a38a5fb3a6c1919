"""Finding what an interrupted copy has cut short or left out, and mending it before a sweep relies on it."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from raysweep._util.log import log
from raysweep.errors import StorageError, counted
from raysweep.jobs import TABLES, extend_plan, load_manifest
from raysweep.jobs.base import Plan, Trial
from raysweep.store.files import ArrowFiles, side_by_side
from raysweep.store.parts import DERIVED, FILES, RECORD, Store
from raysweep.store.schemas import JUDGEMENTS

ID = re.compile(r"\b[\da-f]{20}\b")
_OWN = ("parts/trial/", "parts/failure/", "parts/proposal/", "parts/candidate/")  # these outlast a model that they name
_MOST_NAMED = 5


def cut_short(files: ArrowFiles, folders: Iterable[str]) -> list[str]:
    return _not_whole(files, {path: size for folder in folders for path, size in files.sizes(folder).items()})


class Damage:
    """The parts' files that are at fault. Removing a part's record makes a sweep do that part again."""

    def __init__(self, files: ArrowFiles) -> None:
        self._files, sizes = files, files.sizes("parts")
        paths = [path for path in sizes if path.endswith(f"/{RECORD}")]
        records = dict(zip(map(_folder, paths), side_by_side(lambda path: _record(files, path), paths), strict=True))
        self.faults = _not_whole(files, {path: size for path, size in sizes.items() if _folder(path) in records})
        for folder, record in records.items():
            listed = [f"{folder}/{name}" for name in record.get(FILES, ())] if record is not None else None
            self.faults += [f"{folder}/{RECORD}"] if listed is None else [path for path in listed if path not in sizes]
        self._mentions = {folder: set(ID.findall(f"{folder} {record}")) for folder, record in records.items()}
        self._lasting = {part for part in records if part.startswith(_OWN) and DERIVED not in (records[part] or ())}

    def reopen(self, ids: set[str], trial_ids: set[str]) -> list[str]:
        """What a sweep with these ids will do again. Another's may still be copied again. Returns the faults."""

        def is_needed(path: str) -> bool:
            derived = path.startswith(("parts/verdict/", "parts/leaderboard/")) and self._mentions[_folder(path)] & ids
            return bool(derived) or path.endswith(RECORD) or _id(_folder(path)) in ids

        needed = [path for path in self.faults if _folder(path) in self._mentions and is_needed(path)]
        self._remove(set(map(_folder, needed)))
        # A model that is trained again may differ, as on a GPU. So its audits go too, and then the verdicts on those.
        stale = {one for one in trial_ids if f"parts/trial/{one}" not in self._mentions}
        for _ in range(2):
            found = {part for part, named in self._mentions.items() if named & stale and part not in self._lasting}
            stale |= set(map(_id, found))
            self._remove(found)
        return needed

    def _remove(self, folders: set[str]) -> None:
        for folder in folders:
            self._files.remove(f"{folder}/{RECORD}")
            del self._mentions[folder]


def _id(folder: str) -> str:
    return folder.rpartition("/")[2].partition("-")[0]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _record(files: ArrowFiles, path: str) -> dict[str, Any] | None:
    try:
        return json.loads(files.read(path))
    except FileNotFoundError:  # another sweep has cleared a failure
        return {}
    except ValueError:
        return None


def _not_whole(files: ArrowFiles, sizes: Mapping[str, int]) -> list[str]:
    def is_whole(path: str) -> bool:
        with suppress(StorageError):
            if _is_whole(files, path, sizes[path]):
                return True
        # Another sweep may have replaced it since it was listed.
        return (size := files.size_now(path)) is None or _is_whole(files, path, size)

    return [path for path, whole in zip(sizes, side_by_side(is_whole, sizes), strict=True) if not whole]


def _is_whole(files: ArrowFiles, path: str, size: int) -> bool:
    try:
        if path.endswith((".parquet", ".tokens", ".index")):
            return size >= 12 and files.read_at(path, size - 4, 4) == b"PAR1"
        if path.endswith(".safetensors"):
            if size < 8 or (length := int.from_bytes(files.read_at(path, 0, 8), "little")) > size - 8:
                return False
            tensors = json.loads(files.read_at(path, 8, length)).values()
            return size - 8 - length >= max((one.get("data_offsets", [0])[-1] for one in tensors), default=0)
    except FileNotFoundError:  # another sweep has finished with it
        pass
    except ValueError:
        return False
    return True


def repair(files: ArrowFiles, plan: Plan) -> None:
    """The plan is extended on the way, since what is stored decides some of what it needs."""
    damage, reopened = Damage(files), []
    for _ in range(2):
        listed = (part.model_dump_json() for part in (plan.manifest, *plan.manifest.jobs.values()))
        reopened += damage.reopen(set(ID.findall(" ".join(listed))), {one.id for one in plan.manifest.of(Trial)})
        with suppress(StorageError):  # the sweep extends it again, once it has stored its data afresh
            extend_plan(plan, Store(files))
    if reopened:
        log.warning(f"Missing, cut off or damaged, and so done again: {_named(reopened)}.")
    if others := [path for path in damage.faults if path not in reopened]:
        log.warning(f"Missing, cut off or damaged, and left for the sweep that needs it: {_named(others)}.")
    for path in (faults := cut_short(files, ["cache", "checkpoints", "embeddings", *TABLES])):
        files.remove(path)
        files.remove(path.replace(".tokens", ".index"))  # or the pack would still be found
    if faults:
        log.warning(f"Cut off or damaged, and so made again: {_named(faults)}.")
        _publish(files, " ".join(faults))


def _named(paths: list[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return ", ".join(paths[:_MOST_NAMED]) + (f" and {counted(more, 'more file')}" if more > 0 else "")


def _publish(files: ArrowFiles, paths: str) -> None:
    """The rows of whoever is named in `paths`, in any sweep. A later sweep's replace an earlier one's."""
    store = Store(files)
    for name in files.names("sweeps"):
        with suppress(StorageError):  # its parts are damaged too, and it publishes them when it runs again
            manifest = load_manifest(store, files.location, name.removesuffix(".json"))
            for job in manifest.jobs.values():
                if job.owner in paths or f"embeddings/{getattr(job, 'config_id', None)}" in paths:
                    job.publish(store, manifest)
            for table, judgement in JUDGEMENTS.items():
                for owner in filter(paths.__contains__, parts := judgement.parts(manifest)):
                    store.publish(table, owner, judgement.rows(store, parts[owner]))
