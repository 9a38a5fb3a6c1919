"""The default audit's time beside an earlier checkout's, by turns, on the same TCGA models.

python -m analysis.audit_cost EARLIER_CHECKOUT DATA RESULTS [ENCODER ...]

RESULTS gets the models that it lacks, and the timed audits go to copies of it.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from raysweep._util.scratch import scratch_folder

_ENCODERS = {"projection": "projection", "cnn": "{name: cnn, epochs: 4}", "bilstm": "{name: bilstm, epochs: 4}"}
_HERE = Path(__file__).parents[1]


def sweep(checkout: Path, data: Path, out: Path, encoder: str, *settings: str) -> None:
    settings += f"notes.encoders=[{_ENCODERS[encoder]}]", "notes.attention=[additive]", "notes.seeds=[0]"
    options = ["--space=tcga", f"--data={data}", f"--out={out}", "--address=none", "--set=challenge={models: none}"]
    command = [sys.executable, "-m", "raysweep.tune", *options, *(f"--set={one}" for one in settings)]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)


def audit_seconds(checkout: Path, data: Path, trained: Path, encoder: str) -> float:
    """Every analysis of the network, with the calibration's passes."""
    with scratch_folder() as folder:
        for kept in ("cache", "parts/cohort", "parts/tokens", "parts/trial"):
            shutil.copytree(trained / kept, folder / kept)
        shutil.copy(trained / "format.json", folder)
        sweep(checkout, data, folder, encoder)
        (trial_id,) = pd.read_parquet(folder / "trials").query("encoder == @encoder")["trial_id"]
        parts = (path for path in folder.glob("parts/*/*/done.json") if path.parts[-3] != "trial")
        records = [json.loads(path.read_bytes()) for path in parts]
    return sum(record["seconds"] for record in records if record.get("trial_id") == trial_id)


if __name__ == "__main__":
    earlier, data, results = (Path(one).resolve() for one in sys.argv[1:4])
    print("| Encoder | Earlier | Now | Ratio |\n|---|---|---|---|")
    for encoder in sys.argv[4:] or _ENCODERS:
        sweep(_HERE, data, results, encoder, "audit.analyses=[]")
        before, now = (audit_seconds(checkout, data, results, encoder) for checkout in (earlier, _HERE))
        print(f"| {encoder} | {before:.0f} s | {now:.0f} s | {now / before:.2f} |", flush=True)
