"""`python -m raysweep.compare`"""

import json
from typing import Annotated, Any

from typer import Argument, Option

from raysweep._cli.terminal import run_command, say, say_wrapped, show_table
from raysweep.errors import InputError, counted

_MOST_NAMED = 10


def main(
    first: Annotated[str, Argument(metavar="TRIAL", help="The earlier model's trial_id, or enough of its start.")],
    second: Annotated[str, Argument(metavar="TRIAL", help="The later one's.")],
    out: Annotated[
        list[str] | None,
        Option(
            envvar="RAYSWEEP_OUT", metavar="DIR|URI", help="Where the results are. Give it twice if they lie apart."
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one object, with every changed patient's id.")] = False,
) -> None:
    """Compare two audited models on the patients that both were tested on. Each difference is second − first.

    \b
    Examples:
      raysweep compare 3f2a 9c41
      raysweep compare 3f2a 9c41 --out results-v1 --out results-v2 --json
    """
    from raysweep.inference.comparison import comparison

    if len(folders := out or ["results"]) > 2:
        raise InputError("--out: give one folder, or one for each model.")
    compared = comparison((folders[0], first), (folders[-1], second))
    if as_json:
        say(json.dumps(compared, indent=2, allow_nan=False))
        return
    for place in ("first", "second"):
        say(f"{place.capitalize()}: {compared[place]['title']} ({compared[place]['trial_id']})")
    shared = f"{counted(compared['examples'], 'test example')} of {counted(compared['patients'], 'patient')}"
    say(f"They share {shared}{' (SYNTHETIC)' if compared['synthetic'] else ''}.")
    for label in compared["labels"]:
        _show_label(label)


def _show_label(label: dict[str, Any]) -> None:
    from raysweep.results.recommendations import those

    rows = [["ROC AUC", *_cells(label["roc_auc"])]]
    rows += [[f"Share of {row['method']}, {those(row['predicted'])}", *_cells(row)] for row in label["shares"]]
    show_table(label["label"], ["", "First", "Second", "Difference (95% interval)", "Patients"], rows)
    say_wrapped(f"Advice: first, {label['advice'][0]}; second, {label['advice'][1]}.")
    for name, words in (("now_flagged", "Flagged by the second alone"), ("no_longer_flagged", "By the first alone")):
        patients = label[name]
        named = ", ".join([*patients[:_MOST_NAMED], *(["…"] if len(patients) > _MOST_NAMED else [])])
        say_wrapped(f"{words}: {counted(len(patients), 'patient')}{f' ({named})' if named else ''}.")
    if top := label["top_highlight"]:
        changed = f"{top['changed']:,} of the {counted(top['examples'], 'example')}"
        methods = " against ".join(dict.fromkeys(top["methods"]))
        say_wrapped(f"The top highlight ({methods}) changed in {changed} that both explained and classed alike.")
    else:
        say_wrapped("No highlights can be compared: the models have no advice, or explained no example alike.")


def _cells(row: dict[str, Any]) -> list[str]:
    if row["difference"] is None:
        return ["", "", "too few patients, or nothing to measure", f"{row['patients']:,}"]
    difference = f"{row['difference']:+.3f} ({row['low']:+.3f} to {row['high']:+.3f})"
    return [f"{row['first']:.3f}", f"{row['second']:.3f}", difference, f"{row['patients']:,}"]


if __name__ == "__main__":
    run_command(main, "compare")
