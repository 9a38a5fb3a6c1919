"""`python -m raysweep.tune`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from raysweep._cli.gate import JsonOption, RequireOption, gate
from raysweep._cli.terminal import OutOption, resumable, run_command
from raysweep._util.allocator import keep_freed_memory


def main(
    space: Annotated[str, Option(metavar="NAME|FILE", help="A YAML file, or a built-in space: demo, paper or full.")],
    data: Annotated[
        Path | None, Option(envvar="RAYSWEEP_DATA", metavar="DIR", help="The folder that holds the space's data.")
    ] = None,
    out: OutOption = "results",
    address: Annotated[
        str | None,
        Option(
            envvar="RAYSWEEP_ADDRESS",
            metavar="ADDR",
            help="A Ray cluster, or `none` for no Ray. Default: this machine's, else a private Ray.",
        ),
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, as in notes.epochs=2.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the data and list the trials, with an estimate.")] = False,
    as_json: JsonOption = False,
    require: RequireOption = None,
) -> None:
    """Train and audit every model in a space. Running it again does only what is missing.

    \b
    Examples:
      raysweep tune --space demo
      raysweep tune --space space.yaml --dry-run
      raysweep tune --space space.yaml --address none
      raysweep tune --space full --data /data/mimic --set notes.epochs=2
    """
    from raysweep._cli.sweep import DrawnProgress, show_dry_run, show_summary
    from raysweep.space.load import Paths, load_space, space_content
    from raysweep.sweep.faults import all_at_once
    from raysweep.sweep.run import planned_sweep

    def unchecked() -> tuple[dict[str, Any], Paths]:
        content, path = space_content(space, overrides or ())
        return content, Paths(path, data)

    with gate(require or (), as_json=as_json, dry_run=dry_run) as end, resumable(), all_at_once(dry_run, unchecked):
        loaded, path = load_space(space, overrides or ())
        with planned_sweep(loaded, Paths(path, data), out, dry_run=dry_run) as sweep:
            if dry_run:
                show_dry_run(sweep.plan, sweep.existing)
                return
            keep_freed_memory()
            with (progress := DrawnProgress()).bars:
                results = sweep.run(address, progress)
        show_summary(results, out, progress)
        end(results)


if __name__ == "__main__":
    run_command(main, "tune")
