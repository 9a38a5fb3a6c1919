"""Knowing, without reading the data again, that a finished sweep has nothing to do."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from raysweep._util.ids import digest
from raysweep.jobs import load_manifest
from raysweep.space.load import Paths
from raysweep.space.schema import Space
from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import Manifest, sweep_ids
from raysweep.store.parts import Store, json_bytes

_RECORD = "cache/repeat.json"
_COARSEST_CLOCK = 2e9  # of a file system, in nanoseconds
_NO_PART_OF_IT = ("sweeps/", "report/", "aggregate-", "status/", "cache/finished", _RECORD)


def state_of(space: Space, paths: Paths, read: Iterable[str], before: float = math.inf) -> str | None:
    """Of all that a plan rests on. None if any may change unseen, or has changed since its reading began."""
    has_models = any(task.own_models for task in space.tasks.values())
    if has_models or paths.frame is not None or any(encoder.transformer for encoder in space.notes.encoders):
        return None
    places = [*map(Path, read), Path(__file__).parents[1]]
    seen: set[Path] = set()
    files = [file for place in places for file in _files_in(place, seen)]
    # Unlike the time of writing, the time of the last change of any kind cannot be set back.
    stamps = [(file, (its := file.stat()).st_size, its.st_ctime_ns) for file in files]
    if max(changed for *_, changed in stamps) > before - _COARSEST_CLOCK:
        return None
    asked = space.model_dump_json(), space.model_dump_json(exclude_unset=True), json.dumps(paths.absolute())
    return digest(list(asked), [*map(str, stamps), *Manifest(space={}).versions.values()])


def _files_in(place: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, as the readers follow them."""
    if place.is_file():
        yield place
    elif place.is_dir() and place.name != "__pycache__" and place.resolve() not in seen:
        seen.add(place.resolve())
        yield from (file for inner in sorted(place.glob("*")) for file in _files_in(inner, seen))


def remember(files: ArrowFiles, manifest: Manifest, read: list[str], state: str) -> None:
    record = {"sweep_id": manifest.sweep_id, "read": read, "state": state, "results": _results(files)}
    files.write(_RECORD, json_bytes(record))


def repeated(files: ArrowFiles, space: Space, paths: Paths) -> Manifest | None:
    """That of the latest to finish, with a new id, if neither its inputs nor the results have changed since."""
    try:
        record = json.loads(files.read(_RECORD))
    except (FileNotFoundError, ValueError):
        return None
    if record["state"] != state_of(space, paths, record["read"]) or record["results"] != _results(files):
        return None
    if record["sweep_id"] not in sweep_ids(store := Store(files)):
        return None
    manifest = load_manifest(store, files.location, record["sweep_id"])
    return manifest.model_copy(update={"sweep_id": Manifest(space={}).sweep_id})


def _results(files: ArrowFiles) -> str:
    listed = sorted(files.listing("").items())
    return digest([f"{path} {about}" for path, about in listed if not path.startswith(_NO_PART_OF_IT)])
