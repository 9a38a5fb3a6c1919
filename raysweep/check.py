"""`python -m raysweep.check`"""

from typing import Annotated, Any

from typer import Option

from raysweep._cli.gate import JsonOption, RequireOption, gate
from raysweep._cli.terminal import AddressOption, OutOption, resumable, run_command
from raysweep._util.allocator import keep_freed_memory


def main(
    model: Annotated[
        str,
        Option(
            "--model",
            metavar="MODEL",
            help="A Hugging Face folder or name, a server's URL, or a function's MODULE:NAME.",
        ),
    ],
    data: Annotated[str, Option(metavar="FILE", help="A table that the model was not trained on.")],
    label: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The truth. Repeat it for a multi-label model.")
    ] = None,
    text: Annotated[str | None, Option(metavar="COLUMN", help="The notes.")] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help="In place of --text: the columns that a function or an estimator takes.")
    ] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="The patient; or none, if no column says.")] = None,
    tokenizer: Annotated[str | None, Option(metavar="FOLDER|HUB", help="If it is not beside the model.")] = None,
    prompt: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT", help="A language model's question, with {text} for the note. Repeat it to compare wordings."
        ),
    ] = None,
    answers: Annotated[
        str | None, Option(metavar="A,B", help="Its answers, in the labels' order. Default: no,yes.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="COLUMN", help="In place of --label: what the model wrote from --text.")
    ] = None,
    generate: Annotated[bool, Option("--generate", help="In place of --output: have the model write it now.")] = False,
    citations: Annotated[
        str | None, Option(metavar="COLUMN", help="The output's own citations, to be checked.")
    ] = None,
    entailment: Annotated[
        str | None,
        Option(metavar="FOLDER|HUB", help="A model that advises whether each statement follows from its source."),
    ] = None,
    out: OutOption = "results",
    address: AddressOption = "none",
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A key of the model, the task or the space, as in long_notes=max."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the model and the data, with an estimate.")] = False,
    as_json: JsonOption = False,
    require: RequireOption = None,
) -> None:
    """Audit a model that you have: the verdicts, what to show, and a report. Running it again carries on.

    \b
    Examples:
      raysweep check --model ./my-bert --data notes.csv --text note --label died --group patient
      raysweep check --model ./my-bert --data notes.csv --text note --label died --json --require show
      raysweep check --model ./my-llm --data notes.csv --text note --label fever --prompt '{text}\\n\\nAny fever?'
      raysweep check --model http://127.0.0.1:8080/v1 --data notes.csv --text note --label fever --prompt '…'
      raysweep check --model ./my-llm --data visits.csv --text dialogue --output note --prompt '{text}\\nSum it up.'
      raysweep check --model scoring:boosted --data labs.csv --features age,lactate --label died
    """
    from raysweep._cli.report import show_check
    from raysweep._cli.sweep import DrawnProgress, show_dry_run
    from raysweep.one_model import planned_check
    from raysweep.report.build import build_report

    columns: dict[str, Any]
    columns, overrides = {"text": text, "labels": label or [], "group": group}, overrides or []
    columns |= {"output": output, "generate": generate, "citations": citations}
    columns["features"] = features and [name.strip() for name in features.split(",")]
    # A shell passes on a backslash and an n where a line break is meant.
    keys = {"tokenizer": tokenizer, "prompt": prompt and [one.replace("\\n", "\n") for one in prompt]}
    keys["answers"] = answers and [answer.strip() for answer in answers.split(",")]
    keys["entailment"] = entailment
    with gate(require or (), as_json=as_json, dry_run=dry_run) as end, resumable():
        with planned_check(model, data, columns, keys=keys, out=out, overrides=overrides, dry_run=dry_run) as check:
            if dry_run:
                show_dry_run(check.sweep.plan, check.sweep.existing)
                return
            keep_freed_memory()
            with (progress := DrawnProgress()).bars:
                results, space = check.run(address, progress)
        show_check(build_report(out, results.manifest.sweep_id), space)
        end(results)


if __name__ == "__main__":
    run_command(main, "check")
