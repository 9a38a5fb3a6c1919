"""The commands' work, from Python."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd

from raysweep._util.log import log
from raysweep.errors import InputError
from raysweep.results.frames import Results
from raysweep.space.load import Paths, load_space
from raysweep.store.entries import dropped
from raysweep.sweep.events import Progress


def run(
    space: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] = "results",
    data: str | PathLike[str] | pd.DataFrame | None = None,
    address: str | None = "none",
    *,
    overrides: Sequence[str] | None = (),
) -> Results:
    """Train and audit whatever `out` lacks, as `raysweep tune` does.

    `space` is a built-in name, a file, or what such a file would hold. `data` is the folder where its paths start, or
    a data frame that stands for the table of each task with no `path`. `address` is "none" for this process, "local"
    for a private Ray, or a cluster's. `overrides` are as for `--set`.

    Raises InputError before any work is done, and StorageError if `out` cannot be written. A trial that fails raises
    nothing: see the results' `finished` and `warnings`. Progress goes to the logger "raysweep".
    """
    from raysweep.models.caller import state_kept
    from raysweep.sweep.run import planned_sweep

    overrides = [overrides] if isinstance(overrides, str) else overrides or ()
    frame = data if isinstance(data, pd.DataFrame) else None
    folder = None if data is None or frame is not None else Path(_path("data", data)).expanduser()
    loaded, path = load_space(
        space if isinstance(space, Mapping) else _path("space", space), overrides, with_frame=frame is not None
    )
    with state_kept(), planned_sweep(loaded, Paths(path, folder, frame), _path("out", out)) as sweep:
        for task in sweep.plan.manifest.all_tasks:
            if task.source != "mimic" and (lost := dropped(task.flow)):  # a command always shows this
                log.warning(f"{task.name}:{lost}")
        results = sweep.run(address or "none", Progress())
    said = {f"{task.name}: {warning}" for task in results.manifest.all_tasks for warning in task.warnings}
    for warning in (warning for warning in results.warnings if warning not in said):
        log.warning(warning)
    return results


def open_results(out: str | PathLike[str] = "results", sweep: str | None = None) -> Results:
    """The latest sweep in a results folder or URI, or the one with that id. Raises InputError if there is none."""
    return Results.open(_path("out", out), sweep)


def _path(name: str, given: Any) -> str:
    if not isinstance(given, str | PathLike):
        raise InputError(f"`{name}` cannot be a {type(given).__name__}. See help(raysweep.run).")
    return fspath(given)
