"""`python -m raysweep.cohort`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from raysweep._cli.terminal import run_command, say, show_table, warn
from raysweep._util.scratch import scratch_folder
from raysweep.literature import COHORT_SIZES

if TYPE_CHECKING:
    from raysweep.data.text.cohort import Cohort


def main(
    task: Annotated[str, Argument(metavar="TASK", help=f"One of {', '.join(COHORT_SIZES)}.")],
    data: Annotated[Path, Option(envvar="RAYSWEEP_DATA", metavar="DIR", help="A MIMIC-III or MIMIC-IV folder.")],
    to: Annotated[Path, Option(metavar="FILE.parquet", help="The file to write.")],
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of a mimic task, as in carevue_only=true.")
    ] = None,
) -> None:
    """Build one of paper A's cohorts from MIMIC's tables, and say what each rule removed.

    \b
    Example:
      raysweep cohort readmission --data /data/mimic --to readmission.parquet
    """
    from raysweep.data.export import check_path, export_cohort
    from raysweep.data.sources.reader import Sources
    from raysweep.space.load import Paths, overridden, validated
    from raysweep.space.tasks import MimicNotes

    check_path(to)
    settings = validated(MimicNotes, overridden({"cohort": task}, overrides or ()), "The command line")
    with scratch_folder() as scratch:
        cohort = cast("Cohort", Sources(Paths(Path("cohort"), data), scratch).read(settings.cohort, settings))
        export_cohort(cohort, to)
    _describe(cohort)
    say(f"Wrote {len(cohort.examples):,} examples to {to}.")


def _describe(cohort: "Cohort") -> None:
    mark = " (SYNTHETIC DATA)" if cohort.synthetic else ""
    for unit in dict.fromkeys(step.unit for step in cohort.flow):
        steps = [[step.rule, f"{step.removed:,}", f"{step.remaining:,}"] for step in cohort.flow if step.unit == unit]
        steps[0][1] = ""
        show_table(f"{cohort.task}: {unit}{mark}", ["Rule", "Removed", "Left"], steps)
    rows, one_label = [], cohort.labels.shape[1] == 1
    for split in ("train", "validation", "test"):
        labels = cohort.labels.iloc[cohort.rows(split), 0]
        ours = f"{len(labels) - labels.sum():,} / {labels.sum():,}" if one_label else f"{len(labels):,}"
        rows.append([split, ours, COHORT_SIZES[cohort.task].get(split, "not given")])
    title = f"Examples{', negative / positive' if one_label else ''}{mark}"
    show_table(title, ["Split", "Here", "Paper A, table 3"], rows)
    for warning in cohort.warnings:
        warn(warning)


if __name__ == "__main__":
    run_command(main, "cohort")
