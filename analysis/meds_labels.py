"""Labels for MEDS's demo of MIMIC-IV: a day into each ICU stay, will the patient die within a year?

python -m analysis.meds_labels meds-demo labels.parquet
"""

import sys
from pathlib import Path

import pandas as pd


def death_within_a_year(folder: Path) -> pd.DataFrame:
    events = pd.concat(
        pd.read_parquet(file, columns=["subject_id", "time", "code"])
        for file in sorted(folder.glob("data/*/*.parquet"))
    )
    stays, deaths = events[events["code"].str.startswith("ICU_ADMISSION")], events[events["code"] == "MEDS_DEATH"]
    labels = pd.DataFrame({"subject_id": stays["subject_id"], "prediction_time": stays["time"] + pd.Timedelta(days=1)})
    survival = labels["subject_id"].map(deaths.set_index("subject_id")["time"]) - labels["prediction_time"]
    return labels.assign(boolean_value=survival <= pd.Timedelta(days=365))


if __name__ == "__main__":
    death_within_a_year(Path(sys.argv[1])).to_parquet(sys.argv[2], index=False)
