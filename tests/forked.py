"""Processes that start with raysweep's libraries loaded, which would take longer than most tests do."""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

from raysweep.__main__ import main
from tests.tables import Printed, clean_environment

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["raysweep.sweep.run", "raysweep.sweep.stages", "spacy", "torch._dynamo"])


def start(log, *arguments, **environment):
    """A command in a process of its own, which prints to the file `log`."""
    process = FORKS.Process(target=_command, args=(log, [*map(str, arguments)], clean_environment(**environment)))
    process.start()
    return process


def run_on_ray(*arguments, **environment):
    """A sweep on a private Ray. Returns what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        process = start(log := Path(folder, "log"), "tune", *arguments, **environment)
        process.join()
        assert process.exitcode == 0, log.read_text()
        return Printed(log.read_text())


def _command(log, arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    # As on a terminal, even if the tests were started in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["raysweep", *arguments]
    main()
