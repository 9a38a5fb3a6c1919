"""The time and memory of reading ten times the events, for the same patients and so the same grid."""

import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.bench.scaling import peak_gigabytes
from raysweep.data.sources.events.long_table import events_series
from raysweep.space.tasks import EventsTable

_PATIENTS, _VARIABLES, _PART, _SIZES = 2000, 40, 250_000, (1_000_000, 10_000_000)


def _write(path: Path, events: int) -> None:
    def part(rng: np.random.Generator) -> pa.Table:
        patients, names = rng.integers(_PATIENTS, size=_PART), pa.array([f"v{n}" for n in range(_VARIABLES)])
        columns = {"patient": patients, "hour": rng.uniform(0, 60, _PART).round(2), "value": rng.normal(size=_PART)}
        return pa.table(columns | {"variable": names.take(rng.integers(_VARIABLES, size=_PART)), "died": patients % 2})

    with pq.ParquetWriter(path, part(rng := np.random.default_rng(0)).schema) as writer:
        for _ in range(events // _PART):
            writer.write_table(part(rng))


def _read(path: Path) -> tuple[float, float]:
    task, started = EventsTable(path=str(path), group="patient", time="hour", labels=["died"]), time.perf_counter()
    events_series("bench", task, path, None, path.parent)
    return time.perf_counter() - started, peak_gigabytes()


def show_scaling() -> None:
    print("\nReading synthetic events, on two threads\n\n| Events | Time | Peak memory |\n|---|---|---|")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        found = []
        for events in _SIZES:
            _write(path := Path(folder) / "events.parquet", events)
            found.append(fresh.submit(_read, path).result())
            (seconds, memory), ratios = found[-1], np.divide(found[-1], found[0])
            print(
                f"| {events:,} | {seconds:.1f} s ({ratios[0]:.1f}×) | {memory:.2f} GB ({ratios[1]:.1f}×) |", flush=True
            )
