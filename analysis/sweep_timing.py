"""Where a sweep's time went. Give its results folder, its wall-clock seconds and its cores:

python -m analysis.sweep_timing results 310 2
"""

import json
import sys
from pathlib import Path

out, wall, cores = Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
seconds = {"training": 0.0, "audits": 0.0}
for record in out.glob("parts/*/*/done.json"):
    seconds["training" if record.parts[-3] == "trial" else "audits"] += json.loads(record.read_bytes()).get(
        "seconds", 0
    )
seconds["the rest"] = wall * cores - sum(seconds.values())
for work, taken in seconds.items():
    print(f"{work}: {taken:,.0f} core-seconds, {taken / wall / cores:.1%}")
