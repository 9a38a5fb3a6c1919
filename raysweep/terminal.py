"""What the commands share: plain printing, and the exit statuses."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from raysweep.errors import InputError, StorageError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

OutOption = Annotated[str, typer.Option(envvar="RAYSWEEP_OUT", metavar="DIR|URI", help="Where the results are kept.")]

# Markup and emoji are off so that a user's names print as typed.
console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow", soft_wrap=True)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console.print(f"\n{title}", style="bold", soft_wrap=True)
    console.print(table)


def run_command(command: Callable[..., None], name: str) -> None:
    """Run `command` with the process's arguments, turning the errors that a user can mend into one message."""
    os.umask(0o077)
    for name in ("SIGTERM", "SIGHUP"):
        # Exit in good order, or a dropped connection would leave a copy of the notes in the scratch folder.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    # Typer's rich tracebacks can print local variables, which here hold patient text.
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(command)
    try:
        app(prog_name=f"python -m raysweep.{name}")
    except (InputError, StorageError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
