"""The works that a paper may cite, and the figures that the two papers print. A method has its own reference."""

from dataclasses import dataclass

COHORT_SIZES = {
    "readmission": {"train": "23,790 / 5,499", "test": "4,265 / 735"},
    "mortality": {"train": "21,347 / 4,675", "test": "4,323 / 677"},
    "phenotyping": {"train": "31,075", "test": "5,000"},
    "hip": {"train": "3,281 / 369", "test": "719 / 75"},
    "knee": {"train": "2,664 / 324", "test": "582 / 48"},
}
"""Paper A's table 3: negative / positive examples, or all of them where there are several labels."""

_MODELS = (
    ("bow", "none", False),
    ("bilstm", "none", False),
    ("bilstm", "additive", False),
    ("bilstm", "additive", True),
    ("bilstm", "logodds", False),
)
_TABLE_2 = {
    "readmission": ((0.70, 0.29), (0.63, 0.22), (0.71, 0.30), (0.69, 0.26), (0.71, 0.29)),
    "mortality": ((0.82, 0.46), (0.74, 0.29), (0.83, 0.47), (0.80, 0.41), (0.82, 0.42)),
    "phenotyping": ((0.86, 0.59), (0.78, 0.41), (0.86, 0.58), (0.81, 0.48), (0.85, 0.56)),
}

SCORES: dict[tuple[str | None, str, str, bool], tuple[float, float]] = {
    (task, *model): scores for task, row in _TABLE_2.items() for model, scores in zip(_MODELS, row, strict=True)
}
"""Paper A's table 2 on its public tasks: ROC AUC and PR AUC, by task, encoder, attention and log odds at test."""

CORRELATIONS: dict[tuple[str | None, str, str], dict[str, float]] = {
    ("readmission", "bilstm", "additive"): {"Negative": 0.37, "Positive": 0.38},
    ("mortality", "bilstm", "additive"): {"Negative": 0.33, "Positive": 0.35},
    ("phenotyping", "bilstm", "additive"): {"Overall": 0.24},
    ("readmission", "projection", "additive"): {"Negative": 0.65, "Positive": 0.64},
    ("mortality", "projection", "additive"): {"Negative": 0.76, "Positive": 0.76},
    ("phenotyping", "projection", "additive"): {"Overall": 0.89},
}
"""Paper A's table 1 on its public tasks: the mean τ in each class."""

EMBEDDING_COHORT = "2,395 sepsis patients in MIMIC-III, with 109,886 hours of 37 variables in 16 groups"
EMBEDDING_R2 = {
    "reconstruction_r2": {0: 0.912, 1: 0.839, 2: 0.829, 3: 0.838, 4: 0.847, 5: 0.842},
    "observer_r2": {0: 0.997, 1: 0.861, 2: 0.672, 3: 0.461, 4: 0.434, 5: 0.386},
}
"""Paper B's table 1, by the λ of its aware loss."""


@dataclass(frozen=True)
class Reference:
    key: str
    authors: str
    """As in BibTeX: "Family, Given and Family, Given"."""
    year: int | None
    title: str
    venue: str
    kind: str = "inproceedings"

    def __str__(self) -> str:
        """Its mark in a sentence, which each format then spells out."""
        return f"[@{self.key}]"


RAYSWEEP = Reference("raysweep", "{The raysweep authors}", None, "raysweep", "Software", "misc")
JAIN = Reference(
    "jain2019",
    "Jain, Sarthak and Mohammadi, Ramin and Wallace, Byron C.",
    2019,
    "An Analysis of Attention over Clinical Notes for Predictive Tasks",
    "Proceedings of the 2nd Clinical Natural Language Processing Workshop",
)
EMBEDDINGS = Reference(
    "embeddings",
    "Anonymous",
    None,
    "Attentive Explainability for Patient Temporal Embedding",
    "Manuscript submitted for double-blind review",
    "misc",
)
WIEGREFFE = Reference(
    "wiegreffe2019",
    "Wiegreffe, Sarah and Pinter, Yuval",
    2019,
    "Attention is not not Explanation",
    "Proceedings of EMNLP-IJCNLP",
)
ERASER = Reference(
    "deyoung2020",
    "DeYoung, Jay and Jain, Sarthak and Rajani, Nazneen Fatema and others",
    2020,
    "ERASER: A Benchmark to Evaluate Rationalized NLP Models",
    "Proceedings of ACL",
)
NORMALISED_DROP = Reference(
    "edin2025",
    "Edin, Joakim and Motzfeldt, Andreas Geert and Christensen, Casper L. and others",
    2025,
    "Normalized AOPC: Fixing Misleading Faithfulness Metrics for Feature Attributions Explainability",
    "Proceedings of ACL",
)
SHORTCUTS = Reference(
    "bastings2022",
    "Bastings, Jasmijn and Ebert, Sebastian and Zablotskaia, Polina and Sandholm, Anders and Filippova, Katja",
    2022,
    "“Will You Find These Shortcuts?” A Protocol for Evaluating the Faithfulness of Input Salience Methods for Text "
    "Classification",
    "Proceedings of EMNLP",
)
RETRAINING = Reference(
    "madsen2022",
    "Madsen, Andreas and Meade, Nicholas and Adlakha, Vaibhav and Reddy, Siva",
    2022,
    "Evaluating the Faithfulness of Importance Measures in NLP by Recursively Masking Allegedly Important Tokens and "
    "Retraining",
    "Findings of EMNLP",
)
FOLD_VARIANCE = Reference(
    "nadeau2003",
    "Nadeau, Claude and Bengio, Yoshua",
    2003,
    "Inference for the Generalization Error",
    "Machine Learning",
    "article",
)
ADAM = Reference(
    "kingma2015",
    "Kingma, Diederik P. and Ba, Jimmy",
    2015,
    "Adam: A Method for Stochastic Optimization",
    "Proceedings of ICLR",
)
LABELWISE = Reference(
    "mullenbach2018",
    "Mullenbach, James and Wiegreffe, Sarah and Duke, Jon and Sun, Jimeng and Eisenstein, Jacob",
    2018,
    "Explainable Prediction of Medical Codes from Clinical Text",
    "Proceedings of NAACL-HLT",
)
