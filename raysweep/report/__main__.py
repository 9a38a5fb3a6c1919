"""`python -m raysweep.report`"""

from typing import Annotated

from typer import Option

from raysweep._cli.terminal import OutOption, run_command


def main(
    out: OutOption = "results",
    sweep: Annotated[str | None, Option(metavar="ID", help="The sweep to report. Default: the latest.")] = None,
    show_text: Annotated[bool, Option("--show-text", help="Show the sampled notes word for word.")] = False,
    aggregate: Annotated[
        bool, Option("--aggregate", help="To share: a new folder with nothing per patient, and no count under 11.")
    ] = False,
    to: Annotated[str | None, Option(metavar="FOLDER", help="Write the report here, and nothing in OUT.")] = None,
) -> None:
    """Print what to show for each task, and replace the folder OUT/report with its full report.

    \b
    Examples:
      raysweep report
      raysweep report --out /read-only/results --to ./report
      raysweep report --out s3://bucket/study --aggregate
    """
    from raysweep._cli.report import show_report
    from raysweep.report.build import build_report

    show_report(build_report(out, sweep, show_text=show_text, aggregate=aggregate, to=to))


if __name__ == "__main__":
    run_command(main, "report")
