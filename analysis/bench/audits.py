"""The contests in auditing. Each checks that both sides agree, or that raysweep's adversary is no nearer."""

from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from analysis.bench import usual_notes
from analysis.bench.timing import Contest, Side, require_no_lower, require_same
from analysis.bench.usual_notes import UsualClassifier
from analysis.bench.workload import TOKEN_CAP, Workload
from raysweep._util.arrays import as_float64
from raysweep.audit import exact_adversary, jsd
from raysweep.audit.adversary import Adversary
from raysweep.audit.adversary.search import search_adversaries
from raysweep.audit.analyses.adversaries import largest_change
from raysweep.audit.documents import Document, Encoded, Extras
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from raysweep.models.pooled.base import PooledHead
from raysweep.models.pooled.classifier import Classifier

_DOCUMENTS = 16


def _steps(workload: Workload) -> int:
    """The paper's 500, and fewer on the short documents of a smoke test."""
    return min(500, workload.tokens // 4)


def _encoded(workload: Workload, labels: int, count: int) -> tuple[Classifier, list[Document]]:
    model = workload.model("bilstm", labels=labels).requires_grad_(False)
    ((_, readings, _),) = model.read(workload.corpus(count, "test"), np.arange(count), TOKEN_CAP)
    return model, [*map(Extras().document, readings, range(count))]


def _states(document: Document) -> Tensor:
    return cast(PooledHead, document.head).states


def _usual_search(head: nn.Linear, documents: list[Document], steps: int) -> list[float]:
    return [
        usual_notes.search(head, _states(one), one.head.tensor(one.attention), one.generator(0), steps)
        for one in documents
    ]


def _require_within_epsilon(changes: list[float]) -> None:
    if not np.max(changes) <= 0.01 + 1e-5:
        raise SystemExit(f"raysweep's adversary moves an output by {np.max(changes):.2g}.")


def adversary(workload: Workload, *, labels: int, target: float) -> Contest:
    """Both sides start from the encoder's states."""
    model, documents = _encoded(workload, labels, 3)

    def usual() -> list[float]:
        return _usual_search(model.head, documents, _steps(workload))

    def ours() -> list[Adversary]:
        return [exact_adversary(one.attention, model.head(_states(one))) for one in documents]

    searched, solved = usual(), [found.jsd for found in ours()]
    encoded, attentions = Encoded(model, documents, None, TOKEN_CAP, None), [found.attention for found in ours()]
    _require_within_epsilon([*map(partial(largest_change, encoded), documents, attentions)])
    require_no_lower("JSD", searched, solved)
    remark = f"Mean JSD {np.mean(solved):.3f}, against {np.mean(searched):.3f}"
    return Contest(usual=Side(usual, 3), ours=Side(ours, 3), unit="document", target=target, remark=remark)


def search(workload: Workload, *, target: float) -> Contest:
    model, documents = _encoded(workload, 1, _DOCUMENTS)

    def usual() -> list[float]:
        return _usual_search(model.head, documents[:3], _steps(workload))

    def ours() -> list[float]:
        found = search_adversaries(
            [one.attention for one in documents],
            [as_float64(model.head(_states(one))) for one in documents],
            [one.generator(0) for one in documents],
            epsilon=0.01,
            steps=_steps(workload),
            device=workload.device,
        )
        return [0 if other is None else jsd(other, one.attention) for other, one in zip(found, documents, strict=True)]

    # Rounding decides on which step the penalty switches, so the two paths part a little.
    require_same("the search's JSD", usual(), ours()[:3], tolerance=0.03)
    return Contest(usual=Side(usual, 3), ours=Side(ours, _DOCUMENTS), unit="document", target=target)


def whole_audit(workload: Workload, *, target: float) -> Contest:
    model, corpus = workload.model("bilstm").requires_grad_(False), workload.corpus(2 * _DOCUMENTS, "test")
    copy, count = UsualClassifier(model).requires_grad_(False), 2 if workload.device.type == "cpu" else _DOCUMENTS
    word_scores = np.abs(np.random.default_rng(0).normal(size=workload.words))
    settings = {"seed": 0, "permutations": 100, "epsilon": 0.01}
    requests = dict.fromkeys(("gradient", "permutation", "logodds", "adversary"), settings)

    def usual() -> list[dict[str, float]]:
        batch = Batch.from_corpus(corpus, np.arange(count), workload.device)
        return usual_notes.audit(copy, batch, torch.tensor(word_scores).to(model.head.weight), _steps(workload))

    def ours() -> dict[str, list[dict]]:
        extras = Extras(word_scores=word_scores)
        return audit_documents(model, corpus, corpus.rows("test"), requests, token_cap=TOKEN_CAP, extras=extras)

    wanted, found = usual(), ours()
    _require_within_epsilon([row["adversary_delta"] for row in found["adversary"]])
    for column in wanted[0]:
        check = require_no_lower if column == "adversary_jsd" else require_same
        check(column, [row[column] for row in wanted], [row[column] for row in found[column.split("_")[0]][:count]])
    return Contest(
        usual=Side(usual, corpus.lengths[:count].sum() / workload.tokens),
        ours=Side(ours, corpus.lengths.sum() / workload.tokens),
        unit="document",
        target=target,
        remark=f"The baseline is timed on {count} documents. It searches for the adversary, and raysweep solves for it",
    )


def deletions(workload: Workload, *, encoder: str, target: float) -> Contest:
    model, text = workload.model(encoder), workload.stream[: workload.tokens]
    copy, count = UsualClassifier(model), min(40, len(text))

    def usual() -> Tensor:
        return usual_notes.ablation(copy, torch.tensor(text, device=workload.device), count)

    def ours() -> np.ndarray:
        return (model.logits_of([text], TOKEN_CAP) - model.leave_one_out(text, TOKEN_CAP))[:, 0]

    require_same("the change in the logit", usual(), ours()[:count], tolerance=0.01)
    return Contest(
        usual=Side(usual, (count + 1) / (len(text) + 1)),
        ours=Side(ours, 1),
        unit="document",
        target=target,
        remark=f"Captum is timed on {count} of the deletions",
    )
