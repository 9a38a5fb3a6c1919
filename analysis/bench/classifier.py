"""The contest in auditing a fine-tuned classifier, and `python -m analysis.bench.classifier` for its memory."""

from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from analysis.bench.scaling import peak_gigabytes
from analysis.bench.timing import Contest, Side, require_same
from analysis.bench.usual_classifier import Usual, by_word
from analysis.bench.workload import Workload
from raysweep.arrays.corpus import Spelling
from raysweep.audit.documents import Document, Extras
from raysweep.audit.measures import ranking
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.audit.run import audit_documents
from raysweep.audit.variants import Removal, deleted_and_kept, logits_after, top_units
from raysweep.models.fitting import seeded
from raysweep.models.pretrained.hub import Precision
from raysweep.models.pretrained.tokenisers import Framing
from raysweep.models.process import prepare_process
from raysweep.models.sequence.classifier import SequenceClassifier
from raysweep.models.sequence.probing import capabilities_of, routes
from raysweep.space.schema import Audit

_CLS, _SEP, _MASK, _FIRST_PIECE, _PIECES = 1, 2, 3, 4, 2000
_WORDS, _DOCUMENTS, _TOKEN_CAP = 19, 8, 4096  # SST's mean length, and a shard's part of the sample
_COMPARED = ("attention", "gradient", "attingrad", "rollout", "chefer", "integrated", "loo", "random")
_SETTINGS = {"integration_steps": 16, "slow_leave_one_out": True}


def _classifier(workload: Workload, **sizes: int) -> SequenceClassifier:
    """DistilBERT with random weights. One word in six has two pieces."""
    import transformers

    config = transformers.DistilBertConfig(vocab_size=_PIECES, attn_implementation="eager", **sizes)
    with seeded(0):
        model = transformers.DistilBertForSequenceClassification(config).eval().requires_grad_(False)
    ids = np.array([_CLS, 9, 8, 7, _SEP])
    capabilities = capabilities_of(network := next(routes(model, ids, ())), [ids])
    framing, outputs = Framing(opening=(_CLS,), closing=(_SEP,), max_length=512), np.array([[-1.0], [1.0]])
    runs = (np.arange(word, word + 1 + (word % 6 == 0)) for word in range(workload.words))
    spelling = Spelling.of(run % (_PIECES - _FIRST_PIECE) + _FIRST_PIECE for run in runs)
    classifier = SequenceClassifier(
        network, framing, outputs, Precision(), exclusive=False, mask_id=_MASK, capabilities=capabilities
    )
    return classifier.reading(spelling, str(workload.device))


def _removals(document: Document, scores: np.ndarray, signed: bool, donor: np.ndarray) -> list[Removal]:
    """All that an audit makes of one method's ranking."""
    top = top_units(ranking(scores if signed else np.abs(scores), document.generator(0)))
    by_size = deleted_and_kept(document, {"": np.abs(scores)}, 0)
    return [by_size, Removal(document, top), Removal(document, top, np.resize(donor, len(scores)))]


def methods_and_deletions(workload: Workload, *, target: float) -> Contest:
    small = {"dim": 24, "hidden_dim": 32, "n_layers": 2} if workload.tokens < 100 else {}  # for a smoke test
    model, corpus = _classifier(workload, **small), workload.corpus(_DOCUMENTS, "test", _WORDS)
    rows, fused = np.arange(_DOCUMENTS), deepcopy(model.network.model)
    eager = Usual(deepcopy(fused), lambda logits: logits[:, 1] - logits[:, 0])
    fused.set_attn_implementation("sdpa")
    usual_model = Usual(fused, eager.target)

    def ours() -> tuple[dict[str, Any], list[Removal], list[np.ndarray]]:
        ((_, readings, _),) = model.read(corpus, rows, _TOKEN_CAP)
        documents = [*map(Extras().document, readings, rows.tolist())]
        sample = Sample(model, [(document, 0) for document in documents], _SETTINGS, _TOKEN_CAP)
        scores: dict[str, Any] = {name: METHODS[name].scores(sample) for name in _COMPARED}
        removals = [
            removal
            for n, document in enumerate(documents)
            for name in _COMPARED
            for removal in _removals(document, scores[name][n], METHODS[name].signed, documents[n - 1].units)
        ]
        return scores, removals, logits_after(sample, removals)

    def tensors(units: np.ndarray) -> list[torch.Tensor]:
        return [
            torch.tensor(one, device=workload.device) for one in model.framing.windows(*model.spelling.spell(units))[0]
        ]

    scores, removals, logits = ours()

    def usual() -> tuple[dict[str, list[np.ndarray]], list[np.ndarray]]:
        found: dict[str, list[np.ndarray]] = {}
        for row in range(_DOCUMENTS):
            ids, owners = tensors(corpus.document(row))
            sign = 1 if usual_model.score_padded([ids])[0] >= 0 else -1
            pieces, products = eager.through_attention(ids, 0, sign), usual_model.products(ids)
            pieces["attention"] = pieces["attention"] / pieces["attention"][owners >= 0].sum()
            pieces |= {"gradient": products.sum(1), "attingrad": pieces["attention"] * products.norm(dim=1)}
            pieces["integrated"] = usual_model.integrated(ids, owners, _MASK, _SETTINGS["integration_steps"])
            for name, values in pieces.items():
                found.setdefault(name, []).append(by_word(values, owners))
            found.setdefault("loo", []).append(usual_model.ablated(ids, owners).cpu().numpy())
        after = []
        for first in range(0, len(removals), 3):  # one batch for each method's variants of a document
            units = removals[first].document.units
            variants = [
                units[~mask] if removal.donor is None else np.where(mask, removal.donor, units)
                for removal in removals[first : first + 3]
                for mask in removal.removed.reshape(-1, len(units))
            ]
            after.append(usual_model.score_padded([tensors(variant)[0] for variant in variants]).cpu().numpy())
        return found, after

    expected, after = usual()
    for name, values in expected.items():
        require_same(name, np.concatenate(values), np.concatenate(scores[name]))
    require_same("the logits after deletion", np.concatenate(after), np.concatenate([one.ravel() for one in logits]))
    remark = f"DistilBERT's sizes, and {_WORDS} words"
    return Contest(
        usual=Side(usual, _DOCUMENTS), ours=Side(ours, _DOCUMENTS), unit="document", target=target, remark=remark
    )


def _memory(documents: int, words: int) -> float:
    """With DistilBERT's layers and heads, which set the size of attention, and narrow states, to be quick."""
    workload, audit = Workload.of(None, torch.device(prepare_process(1, False))), Audit().model_dump()
    model, rows = _classifier(workload, dim=48, hidden_dim=96), np.arange(documents)
    requests = dict.fromkeys(("attention", "permutation", "erasure"), audit | {"integration_steps": 2})
    for shard in rows.reshape(-1, 8):
        audit_documents(model, workload.corpus(documents, "test", words), shard, requests, token_cap=_TOKEN_CAP)
    return peak_gigabytes()


def main() -> None:
    print("| Documents × words | Peak memory |\n|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for documents, words in ((8, 40), (80, 40), (8, 400), (24, 400)):
            print(f"| {documents} × {words} | {fresh.submit(_memory, documents, words).result():.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
