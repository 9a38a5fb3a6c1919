"""Does attention look less sure when the model is wrong? If not, a bold highlight is no sign of a right answer.

python -m analysis.attention_when_wrong results
"""

import sys

import pandas as pd

MODEL = ["task", "synthetic", "encoder", "attention", "config_id"]

rows = pd.read_parquet(f"{sys.argv[1]}/instances", columns=[*MODEL, "labels", "predictions", "max_attention"])
rows = rows[rows["attention"].isin(["additive", "dot"]) & (rows["labels"].str.len() == 1)]
rows["predicted"] = (rows["predictions"].str[0] >= 0.5).map({True: "positive", False: "negative"})
rows["prediction"] = ((rows["predicted"] == "positive") == rows["labels"].str[0]).map({True: "right", False: "wrong"})

# Within a predicted class, since attention is often more peaked in one than in the other.
print("The median of the largest attention weight")
print(rows.groupby([*MODEL, "predicted", "prediction"])["max_attention"].median().unstack().round(3).to_string())
