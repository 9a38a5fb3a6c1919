import os
import subprocess
import sys
from pathlib import Path

from tests.cuda.simulated import SWITCH


def test_on_the_simulated_device():
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("agreement", "device_faults")]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *files]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    done = subprocess.run(command, env=inherited | {SWITCH: "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
