"""`python -m raysweep.tune`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from raysweep._cli.terminal import FAILED, INTERRUPTED, OutOption, run_command, say


def main(
    space: Annotated[str, Option(metavar="NAME|FILE", help="A YAML file, or a built-in space: demo, paper or full.")],
    data: Annotated[
        Path | None, Option(envvar="RAYSWEEP_DATA", metavar="DIR", help="The folder that holds the space's data.")
    ] = None,
    out: OutOption = "results",
    address: Annotated[
        str | None, Option(metavar="ADDR", help="A Ray cluster. Default: this machine's, else a private Ray.")
    ] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, as in notes.epochs=2.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the data and list the trials, with an estimate.")] = False,
) -> None:
    """Train and audit every model in a space. Running it again does only what is missing.

    \b
    Examples:
      raysweep tune --space demo
      raysweep tune --space space.yaml --dry-run
      raysweep tune --space full --data /data/mimic --set notes.epochs=2
    """
    from raysweep.sweep.run import run_sweep

    try:
        finished = run_sweep(space, data=data, out=out, address=address, overrides=overrides or (), dry_run=dry_run)
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept: run the same command again to carry on.")
        raise Exit(INTERRUPTED) from None
    if not finished:
        raise Exit(FAILED)


if __name__ == "__main__":
    run_command(main, "tune")
