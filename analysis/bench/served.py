"""Calls to a slow server, one at a time and side by side."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import pandas as pd

import raysweep
from analysis.bench.timing import require_same
from analysis.stand_in import Request, Response, completion, serving

_LATENCY, _AT_ONCE, _TARGET = 0.05, 16, 10
_NOTES, _SENTENCES = 8, 14


def _check(url: str, concurrency: int, times: list[float]) -> tuple[int, float, pd.Series]:
    """The calls, the seconds from the first to the last, and the drops."""
    texts = [" ".join(f"Note {note} has part {part}." for part in range(_SENTENCES)) for note in range(_NOTES)]
    notes = pd.DataFrame({"text": texts, "sick": [note % 2 for note in range(_NOTES)]})
    keys = {"served_name": "stand-in", "concurrency": concurrency}
    times.clear()
    with TemporaryDirectory() as out:
        results = raysweep.check(url, notes, text="text", label="sick", prompt="{text}?", out=Path(out), overrides=keys)
        return len(times), times[-1] - times[0], results.drops["drop"]


def show_concurrency() -> None:
    times: list[float] = []

    def slow(request: Request) -> Response:
        time.sleep(_LATENCY)
        times.append(time.perf_counter())
        return completion(request, crc32(request.prompt.encode()) / 2**31 - 1)

    with serving(slow) as url:
        (calls, alone, drops), *_, (_, together, same) = (_check(url, some, times) for some in (1, _AT_ONCE, _AT_ONCE))
    require_same("the drops", drops, same)
    print(f"\nA whole check of {calls:,} calls, on a server with {_LATENCY * 1000:.0f} ms of latency\n")
    print(f"| One at a time | {_AT_ONCE} at once | Ratio | Target |\n|---|---|---|---|")
    missed = "" if alone / together >= _TARGET else ", missed"
    print(f"| {alone:.1f} s | {together:.1f} s | {alone / together:.1f}× | {_TARGET}×{missed} |")
