"""Is attention easier to replace in longer notes? An adversary has more tokens to choose from there.

python -m analysis.length_and_replaceability results
"""

import sys

import pandas as pd

MODEL = ["task", "synthetic", "encoder", "attention", "config_id"]

rows = pd.read_parquet(f"{sys.argv[1]}/instances", columns=[*MODEL, "tokens", "adversary_jsd"])
rows = rows[rows["attention"].isin(["additive", "dot"])]
rank = rows.groupby("config_id")["tokens"].rank(pct=True)
rows["length"] = pd.cut(rank, [0, 1 / 3, 2 / 3, 1], labels=["shortest third", "middle third", "longest third"])

print("The adversary's mean JSD")
print(rows.groupby([*MODEL, "length"])["adversary_jsd"].mean().unstack().round(3).to_string())
