"""Running commands beside, and on, the hosts that `hosts.sh` makes."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.tables import clean_environment

HEAD, WORKERS = "10.77.0.10", ["10.77.0.11", "10.77.0.12"]
CHECKOUT = Path(__file__).parents[2]
KEY = os.environ.get("RAYSWEEP_TEST_KEY")

needs_hosts = pytest.mark.skipif(KEY is None, reason="runs under `make test-cluster`")


def call(*command, expect=0, **variables):
    environment = clean_environment(RAY_USAGE_STATS_ENABLED="0", **variables)
    done = subprocess.run(command, cwd=CHECKOUT, env=environment, text=True, capture_output=True, timeout=900)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def on(host, command):
    options = ["-i", KEY, "-o", "StrictHostKeyChecking=no", "-o", "LogLevel=error", "-o", "ConnectionAttempts=30"]
    return call("ssh", *options, f"root@{host}", command)
