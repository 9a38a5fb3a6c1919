"""`python -m raysweep.predict`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from raysweep._cli.terminal import AddressOption, OutOption, run_command, say, warn
from raysweep.errors import counted


def main(
    trial: Annotated[str, Option(metavar="ID", help="A classifier's trial_id, or enough of its start.")],
    data: Annotated[Path, Option(metavar="FILE", help="New patients, laid out as the task's were. No labels needed.")],
    to: Annotated[Path, Option(metavar="FILE", help="The file to write: .parquet, .csv or .jsonl.")],
    evidence: Annotated[bool, Option("--evidence", help="Add each flagged patient's checked evidence.")] = False,
    explain: Annotated[bool, Option("--explain", help="Add the recommended method's scores, with offsets.")] = False,
    method: Annotated[str | None, Option(metavar="NAME", help="Explain by this method, recommended or not.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="Explain this label alone.")] = None,
    model: Annotated[
        str | None, Option(metavar="PATH|HUB", help="Where your own model, or a pretrained encoder, is now.")
    ] = None,
    out: OutOption = "results",
    address: AddressOption = "none",
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of the task, as in text=note.")
    ] = None,
) -> None:
    """Score new patients with a stored classifier, and export its explanations.

    \b
    Examples:
      raysweep predict --trial 3fa9 --data new.csv --to scores.csv --evidence
      raysweep predict --trial 3fa9 --data new.csv --to scores.parquet --explain --set text=note
    """
    from raysweep.data.export import PREDICTIONS, check_path, write
    from raysweep.inference.opened import OpenedClassifier
    from raysweep.inference.predictor import Predictor
    from raysweep.models.process import torch_as_usual

    check_path(to, data, PREDICTIONS)
    opened = OpenedClassifier.find(out, trial, model)
    predictor = Predictor(opened, explain=explain, evidence=evidence, method=method, label=label)
    with torch_as_usual():
        write(predictor.tables(data, overrides or (), address), to)
    for warning in predictor.warnings():
        warn(warning)
    stored = opened.stored
    marked = " The model was made from SYNTHETIC data." if stored.task.synthetic else ""
    say(f"Wrote {counted(predictor.tally.examples, 'example')} to {to}, scored by {stored.card.title}.{marked}")


if __name__ == "__main__":
    run_command(main, "predict")
