"""`python -m raysweep.embed`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from raysweep._cli.terminal import OutOption, run_command, say, warn
from raysweep._util.scratch import scratch_folder
from raysweep.errors import InputError


def main(
    trial: Annotated[str, Option(metavar="ID", help="A trial_id from the `temporal` table.")],
    data: Annotated[Path, Option(metavar="PATH", help="The new patients: by default, a table of hourly values.")],
    to: Annotated[Path, Option(metavar="FILE.parquet", help="The file to write.")],
    out: OutOption = "results",
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of the task, as in group=stay or time=at.")
    ] = None,
) -> None:
    """Embed new patients, hour by hour, with a stored autoencoder.

    \b
    Example:
      raysweep embed --trial ID --data new.csv --to new.parquet --set group=stay
    """
    from raysweep.data.export import check_path, write
    from raysweep.data.sources.reader import Sources
    from raysweep.inference.embedder import Embedder
    from raysweep.space.load import Paths, overridden, validated
    from raysweep.space.tasks import AnyTask, HourlyKeys
    from raysweep.store.entries import dropped

    check_path(to, source=data)
    embedder = Embedder(out, trial)
    keys: dict[str, Any] = overridden(
        {"source": "hourly", "path": str(data.absolute()), "max_hours": embedder.task.max_hours}, overrides or ()
    )
    defaults: dict[str, dict[str, Any]] = {
        "hourly": {"group": "patient_id", "time": "hour"},
        "physionet2019": {"patients": "all"},
        "mimic": {"cohort": "sepsis"},
        "events": {"group": "patient_id", "time": "time"},
    }
    task = validated(AnyTask, defaults.get(str(keys["source"]), {}) | keys, "The command line").root
    if not isinstance(task, HourlyKeys) or task.labels:
        raise InputError("The command line: only hourly data, with no `labels`, can be embedded.")
    with scratch_folder() as scratch:
        series = Sources(Paths(Path("the command"), None), scratch).read_like(
            "new patients", task, embedder.task, least=1
        )
    table = embedder.embed(series)
    write([table], to)
    for warning in series.warnings:
        warn(warning)
    say(f"Wrote {len(table):,} hours of {len(series.patients):,} patients to {to}.{dropped(series.flow)}")


if __name__ == "__main__":
    run_command(main, "embed")
