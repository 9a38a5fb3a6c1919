import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.simulated import SWITCH


@pytest.mark.parametrize("name", ["agreement", "device_faults"])
def test_on_the_simulated_device(name):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name(f"test_{name}.py")]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    done = subprocess.run(command, env=inherited | {SWITCH: "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
