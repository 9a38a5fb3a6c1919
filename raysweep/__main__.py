"""The `raysweep` command, which is also `python -m raysweep`."""

from importlib.metadata import version
from typing import Annotated

from typer import Exit, Option, Typer

from raysweep import cohort, compare, embed, gpu, hospital, status, tune
from raysweep._cli.terminal import new_app, run_app, say
from raysweep.check import main as check
from raysweep.predict import main as predict
from raysweep.report import __main__ as report


def _show_version(asked: bool) -> None:
    if asked:
        say(f"raysweep {version('raysweep')}")
        raise Exit


def _options(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Test whether a clinical model's attention can be trusted as an explanation.

    \b
    Examples:
      raysweep check --model ./my-bert --data notes.csv --text note --label died
      raysweep tune --space demo
      raysweep report
      raysweep tune --help
    """


def build_app() -> Typer:
    app = new_app()
    app.callback(no_args_is_help=True)(_options)
    app.command("check")(check)
    app.command("predict")(predict)
    for name, module in {
        "tune": tune,
        "status": status,
        "report": report,
        "compare": compare,
        "cohort": cohort,
        "embed": embed,
        "hospital": hospital,
        "gpu": gpu,
    }.items():
        app.command(name)(module.main)
    return app


def main() -> None:
    run_app(build_app(), "raysweep")


if __name__ == "__main__":
    main()
