"""`python -m raysweep.report`"""

from typing import Annotated

from typer import Option

from raysweep.terminal import OutOption, run_command


def main(
    out: OutOption = "results",
    sweep: Annotated[str | None, Option(metavar="ID", help="The sweep to report. Default: the latest.")] = None,
) -> None:
    """Print a sweep's tables, and write them with its figures to OUT/report/index.html."""
    from raysweep.report.build import build_report

    build_report(out, sweep)


if __name__ == "__main__":
    run_command(main, "report")
