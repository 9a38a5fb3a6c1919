"""The wall-clock time of one small sweep, in one process and on a private Ray.

python -m analysis.executor_timing
"""

import statistics
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import yaml

from raysweep._util.scratch import scratch_folder

SPACE = {
    "tasks": {"ward": {"path": "notes.csv", "text": "text", "labels": "sick"}},
    "notes": {"encoders": "projection", "attention": "additive", "embedding_size": 32, "hidden_size": 32},
    "challenge": {"models": "none"},
}

if __name__ == "__main__":
    rng, seconds = np.random.default_rng(0), {"none": list[float](), "local": list[float]()}
    words, sick = ["stable", "plan", "fluids", "rest", "review", "dose", "clear", "alert"], rng.random(400) < 0.4
    texts = [" ".join(rng.choice(words, 50)) + " septic" * int(label) for label in sick]
    with scratch_folder() as folder:
        pd.DataFrame({"text": texts, "sick": sick, "raysweep_synthetic": 1}).to_csv(folder / "notes.csv")
        (folder / "space.yaml").write_text(yaml.safe_dump(SPACE))
        for number, address in enumerate(3 * [*seconds]):
            options = [f"--space={folder}/space.yaml", f"--out={folder}/{number}", f"--address={address}"]
            started = time.monotonic()
            subprocess.run([sys.executable, "-m", "raysweep.tune", *options], check=True, capture_output=True)
            seconds[address].append(time.monotonic() - started)
    for address, runs in seconds.items():
        print(f"--address {address}: {statistics.median(runs):.1f} s ({min(runs):.1f} to {max(runs):.1f})")
