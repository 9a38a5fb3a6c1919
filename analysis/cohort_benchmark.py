"""Time and peak memory of building and tokenising paper A's five cohorts, as the notes table grows.

python -m analysis.cohort_benchmark 100 1000    # sizes in MB
"""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from raysweep._util.scratch import scratch_folder
from raysweep.data.hospital.tables import write_hospital
from raysweep.data.text.parts import store_cohort, store_tokens
from raysweep.data.text.token_cache import TokenCache
from raysweep.space.load import Paths, load_space
from raysweep.space.schema import Hospital
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store
from raysweep.sweep.executors.on_ray.session import ray_session
from raysweep.sweep.plan import make_plan
from raysweep.trials.kinds import TABLES

WORDS = 2600  # about paper A's 3,900 tokens an example
BYTES_PER_PATIENT = 22_500


class PeakMemory(threading.Thread):
    """This process and all of Ray's together, with shared pages counted once."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak = 0

    def run(self) -> None:
        while True:
            with suppress(psutil.Error):
                family = psutil.Process(), *psutil.Process().children(recursive=True)
                self.peak = max(self.peak, sum(process.memory_full_info().pss for process in family))
            time.sleep(1)


def measure(data: Path) -> str:
    """The steps of a sweep before its first trial."""
    memory, started = PeakMemory(), time.monotonic()
    memory.start()
    space, path = load_space("full", ["tasks.sepsis=null"])
    store = create_store(ArrowFiles(str(data / "results")), TABLES)
    with scratch_folder() as scratch:
        plan = make_plan(space, Paths(path, data), scratch)
        tasks = plan.manifest.tasks
        for name, cohort in plan.cohorts.items():
            store_cohort(store, tasks[name], cohort)
        built = time.monotonic()
        with ray_session("local", scratch):
            from raysweep.sweep.executors.on_ray.executor import cluster_map

            TokenCache(store.files, space.notes.tokens).fill(plan.cohorts.values(), cluster_map)
            for name, cohort in plan.cohorts.items():
                store_tokens(store, tasks[name], cohort, space.notes)
    ended = time.monotonic()
    tokens = [sum(store.record("tokens", task.tokens_id)["tokens"].values()) for task in tasks.values()]
    return (
        f"{sum(tokens) / 1e6:.0f} million tokens (largest task {max(tokens) / 1e6:.0f}); "
        f"cohorts {built - started:.0f} s, tokens {ended - built:.0f} s, in all {ended - started:.0f} s; "
        f"peak memory {memory.peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    for megabytes in map(int, sys.argv[1:] or ["100", "1000"]):
        # A fresh process for each size, so that none inherits another's memory or warm caches.
        with scratch_folder() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            write_hospital(folder, Hospital(patients=megabytes * 10**6 // BYTES_PER_PATIENT, words=WORDS))
            size = (folder / "NOTEEVENTS.csv").stat().st_size / 1e6
            print(f"{size:.0f} MB of synthetic notes: {pool.submit(measure, folder).result()}", flush=True)
