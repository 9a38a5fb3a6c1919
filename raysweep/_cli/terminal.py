"""What the commands share: plain printing, and the exit statuses."""

import atexit
import gc
import logging
import os
import signal
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from raysweep._util.log import log
from raysweep.errors import InputError, StorageError

FAILED, BAD_INPUT, UNMET, INTERRUPTED = 1, 2, 3, 130
SUMMARY_WIDTH, CONTINUED = 100, "   "

OutOption = Annotated[str, typer.Option(envvar="RAYSWEEP_OUT", metavar="DIR|URI", help="Where the results are kept.")]
AddressOption = Annotated[
    str, typer.Option(metavar="ADDR", help="A Ray cluster to work on, `auto` for this machine's, or `local`.")
]

# Markup and emoji are off so that a user's names print as typed.
console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow", soft_wrap=True)


def say_wrapped(message: str, *, is_item: bool = False, style: str | None = None) -> None:
    """For a summary. A log's lines are left whole, for those who search them."""
    width, margin = min(console.width, SUMMARY_WIDTH), " - " if is_item else ""
    lines = textwrap.fill(message, width, initial_indent=margin, subsequent_indent=CONTINUED, break_on_hyphens=False)
    console.print(lines, style=style, soft_wrap=True)


def warn_wrapped(message: str) -> None:
    say_wrapped(f"Warning: {message}", style="yellow")


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (say if record.levelno < logging.WARNING else warn)(record.getMessage())


class _Stopped(KeyboardInterrupt):
    """By a scheduler or a dropped connection. Libraries already let Ctrl-C through, and tidy up after it."""

    status = INTERRUPTED


def _stop(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a scheduler may send it twice, and the second would cut the tidying short
    _Stopped.status = 128 + number
    raise _Stopped


def _unraisable(event: Any) -> None:
    """A signal that lands in a destructor is swallowed there, so it is sent again."""
    if not isinstance(event.exc_value, _Stopped):
        sys.__unraisablehook__(event)
        return
    signal.signal(number := _Stopped.status - 128, _stop)
    threading.Timer(0.01, os.kill, (os.getpid(), number)).start()


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept: run the same command again to carry on.")
        raise typer.Exit(INTERRUPTED) from None


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], width: int = SUMMARY_WIDTH) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    say("")
    say_wrapped(title, style="bold")
    console.print(table, width=min(console.width, width))


def show_headline(task: str, model: str, headline: str, reason: str, cautions: list[str], *more: str | None) -> None:
    say("")
    say_wrapped(f"{task}, by {model}: {headline}" if model else f"{task}: {headline}", style="bold")
    for sentence in filter(None, (reason, *(f"But: {caution}" for caution in cautions), *more)):
        say_wrapped(sentence, is_item=True)


def command_as_typed(name: str) -> str:
    """In the form in which this one was started."""
    return f"raysweep {name}" if Path(sys.argv[0]).stem == "raysweep" else f"python -m raysweep.{name}"


def new_app() -> typer.Typer:
    # Typer's rich tracebacks can print local variables, which here hold patient text.
    options = {"help_option_names": ["--help", "-h"], "max_content_width": 120}
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, context_settings=options
    )


def run_command(command: Callable[..., None], name: str) -> None:
    app = new_app()
    app.command()(command)
    run_app(app, f"python -m raysweep.{name}")


def run_app(app: typer.Typer, program: str) -> None:
    """With the process's arguments, turning the errors that a user can mend into one message."""
    os.umask(0o077)
    # Or Python searches the libraries' million objects for cycles as they are imported, and again at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log.handlers, log.propagate = [_Printer()], False
    log.setLevel(logging.INFO)
    for name in ("SIGTERM", "SIGHUP"):
        # Exit in good order, or a dropped connection would leave a copy of the notes in the scratch folder.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _stop)
    sys.unraisablehook = _unraisable
    try:
        app(prog_name=program)
    except SystemExit as ended:  # Typer gives every interruption Ctrl-C's status
        sys.exit(_Stopped.status if ended.code == INTERRUPTED else ended.code)
    except (InputError, StorageError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
