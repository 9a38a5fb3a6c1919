"""TRIPOD+AI's items (Collins et al., BMJ 2024): what a sweep stores for each, and what only its author knows."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from raysweep.errors import listed
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import Picture, Table
from raysweep.report.paper.methods import Methods
from raysweep.results.stored import SweepResults


@dataclass(frozen=True)
class _Item:
    number: str
    topic: str
    author: str
    """What the author must supply. If that is nothing, it is the whole item wherever the sweep has no facts."""
    statements: str = ""
    exhibits: str = ""


_MOST_QUOTED = 800  # characters, since a row cannot be split between pages
_ITEMS = (
    _Item("1", "Title", "A title that names the study's kind, its population and its outcome."),
    _Item("2", "Abstract", "An abstract, by TRIPOD+AI's own list for abstracts."),
    _Item("3a", "Context", "The clinical setting, the need for a model, and those that exist."),
    _Item("3b", "Intended use", "For whom the model is meant, who would use it, and at what point in care."),
    _Item("3c", "Inequalities", "Known differences in health between groups of people."),
    _Item("4", "Objectives", "The aims, and whether a model is developed, evaluated or both."),
    _Item("5a", "Sources of data", "Where the data came from, why, and whom they represent.", "source external"),
    _Item("5b", "Dates", "When patients were enrolled, and when follow-up ended."),
    _Item("6a", "Setting", "The kind of care, and how many centres gave it, and where."),
    _Item("6b", "Eligibility", "Any rule that was applied before raysweep read the data.", "", "cohort_flow"),
    _Item("6c", "Treatments", "Any that bear on the outcome, and how they were handled."),
    _Item("7", "Preparation", "Any earlier cleaning, and whether it was alike across groups.", "inputs", "cohort_flow"),
    _Item("8a", "Outcome", "Its definition and horizon, and how and when it was assessed.", "outcome"),
    _Item("8b", "Outcome assessors", "Who judged the outcome, if that took judgement."),
    _Item("8c", "Blinding", "Whether they could see the predictors."),
    _Item("9a", "Choice of predictors", "Why these notes or variables were chosen.", "inputs"),
    _Item(
        "9b", "Predictors", "How and when they were recorded, in relation to the outcome.", "", "table3_cohorts reading"
    ),
    _Item("9c", "Predictor assessors", "Who wrote the notes or judged the values."),
    _Item("10", "Sample size", "Why that many were enough.", "sizes embedding"),
    _Item("11", "Missing data", "Why data were missing.", "missing", "cohort_flow"),
    _Item("12a", "Use of the data", "", "sizes embedding"),
    _Item(
        "12b",
        "Handling of predictors",
        "Any encoding or scaling that was done before raysweep, or in a model of your own.",
        "inputs missing",
    ),
    _Item("12c", "Model building", "Why these models.", "model embedding", "search_winners"),
    _Item("12d", "Clusters", "How differences between centres were allowed for.", "external", "subgroups"),
    _Item("12e", "Measures", "Why these measures, and any of clinical utility.", "scores"),
    _Item("12f", "Model updating", "Any updating for use, beyond the calibration of its risks."),
    _Item(
        "12g",
        "Predictions",
        "The formula, code or service that gives them, in enough detail to be repeated.",
        "software given",
    ),
    _Item("13", "Class imbalance", "", "imbalance"),
    _Item("14", "Fairness", "Anything done to make the model fair. raysweep only measures.", "", "subgroups"),
    _Item("15", "Output", "Any threshold for use in care, and how it was found.", "output"),
    _Item("16", "Training and evaluation", "How the two differ in setting, eligibility and definitions.", "external"),
    _Item("17", "Ethics", "The approving body, and consent or its waiver."),
    _Item("18a", "Funding", "The funders and their part."),
    _Item("18b", "Conflicts of interest", "Those of every author."),
    _Item("18c", "Protocol", "Where it is, or that there was none."),
    _Item("18d", "Registration", "The register and number, or that there was none."),
    _Item("18e", "Sharing of data", "Who may have the data, and how."),
    _Item("18f", "Sharing of code", "Where the space file, and any code of your own, can be had.", "software"),
    _Item("19", "Patients and the public", "Their part in the study, or that they had none."),
    _Item(
        "20a",
        "Flow of participants",
        "Any earlier steps, and the length of follow-up.",
        "",
        "cohort_flow table3_cohorts",
    ),
    _Item(
        "20b", "Characteristics", "Demographics, dates, treatments and missing data.", "", "table3_cohorts subgroups"
    ),
    _Item("20c", "Comparison of the data", "How predictors and demographics differ from training's.", "", "external"),
    _Item(
        "21",
        "Numbers analysed",
        "The patients and the outcomes in each analysis, tuning included.",
        "",
        "table3_cohorts outcomes",
    ),
    _Item("22", "The model itself", "Where others can get it, and on what terms.", "given"),
    _Item("23a", "Performance", "", "", "table2_scores calibration calibration_curves subgroups temporal_table1"),
    _Item("23b", "Performance by cluster", "Differences between centres, if they were examined.", "", "external"),
    _Item("24", "Results of updating", "The updated model and its scores, if there is one."),
    _Item("25", "Interpretation", "What the results mean, for fairness too, beside earlier work."),
    _Item("26", "Limitations", "Those of the study. The report's warnings are a start."),
    _Item("27a", "Poor input", "What to do in practice when a note or a value is poor or missing."),
    _Item("27b", "Users", "What they must do, and know, to use the model."),
    _Item("27c", "Next steps", "What research should follow."),
)


def tripod_table(results: SweepResults, methods: Methods, exhibits: Sequence[Table | Picture]) -> Table:
    titles, rows = {exhibit.name: f"“{exhibit.title}”" for exhibit in exhibits}, []
    for item in _ITEMS:
        named = [titles[name] for name in item.exhibits.split() if name in titles]
        said = methods.about(item.statements.split())
        said = said if len(said) <= _MOST_QUOTED else "The methods give this."
        given = f"{said} See {listed(named)}.".strip() if named else said
        author = item.author or ("" if given else "All of it, if it applies.")
        whose = "the sweep" if not author else "both" if given else "the author"
        rows.append({"item": item.number, "topic": item.topic, "source": whose, "given": given, "author": author})
    return Table(
        name="tripod_ai",
        title="The TRIPOD+AI checklist",
        caption="The items of the reporting guideline for prediction models (Collins et al., BMJ 2024; "
        "doi:10.1136/bmj-2023-078378), in brief. Journals ask for the guideline's own form.",
        synthetic=any(task.synthetic for task in results.manifest.all_tasks),
        frame=pd.DataFrame(rows),
        shown={
            "Item": lambda row: f"{row['item']} {row['topic']}",
            "From": cells.text("source"),
            "What this sweep gives": cells.text("given"),
            "What the author must supply": cells.text("author"),
        },
    )
