"""Two sweeps may share a folder. Where they would publish different rows for one trial, they take turns."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import Manifest, read_manifest, sweep_ids
from raysweep.store.parts import Store
from raysweep.store.standing import FOLDER, beating, is_running
from raysweep.sweep.events import Progress

_PAUSE_SECONDS = 2, 6


@contextmanager
def in_its_turn(files: ArrowFiles, manifest: Manifest, progress: Progress) -> Iterator[None]:
    """Each shows itself before it looks for a rival, so two never both go ahead. It needs no lock: S3 has none."""
    manifest.save(Store(files))
    while True:
        with beating(files, manifest.sweep_id, progress.beat):
            if not (rival := _rival(files, manifest)):
                yield
                return
        progress.warn_once(f"Sweep {rival} is auditing the same models with other settings. This one waits for it.")
        time.sleep(random.SystemRandom().uniform(*_PAUSE_SECONDS))


def _rival(files: ArrowFiles, manifest: Manifest) -> str | None:
    store, own = Store(files), {job.id: job.model_dump(mode="json") for job in manifest.jobs.values()}
    others = {name.removesuffix(".json") for name in files.names(FOLDER)} - {manifest.sweep_id}
    for sweep_id in sorted(others.intersection(sweep_ids(store) if others else ())):
        if not is_running(files, sweep_id):
            continue
        other = read_manifest(store, files.location, sweep_id)
        shared = [job for job in other["jobs"] if job["id"] in own]
        differs = any(job | own[job["id"]] != job for job in shared)
        if shared and (differs or any(other["space"][key] != manifest.space[key] for key in ("audit", "margins"))):
            return sweep_id
    return None
