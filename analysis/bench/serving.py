"""What a loaded model adds to the model's own pass, for one note."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import raysweep
from analysis.bench.timing import in_words, require_same, seconds
from analysis.bench.workload import Workload
from raysweep.models.fitting import seeded

_NOTES, _WORDS, _SENTENCE = 24, 400, 12
_TIMES_THE_PASS, _MORE_SECONDS = 1.5, 0.01
OwnPass = Callable[[str], float]


def notes_of(workload: Workload, count: int, words: int) -> pd.DataFrame:
    """Each id is spelt in letters. The label is whether a note has much of the commonest word."""
    corpus, letters = workload.corpus(count, "test", words), str.maketrans("0123456789", "bakedmirso")
    documents = [*map(corpus.document, range(count))]
    texts = [
        " ".join(str(word).translate(letters) + ("" if place % _SENTENCE else ".") for place, word in enumerate(ids, 1))
        for ids in documents
    ]
    shares = np.array([(ids == np.bincount(workload.stream).argmax()).mean() for ids in documents])
    return pd.DataFrame({"text": texts, "sick": (shares > np.median(shares)).astype(int), "patient": range(count)})


def _regression(notes: pd.DataFrame) -> tuple[dict[str, Any], OwnPass]:
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(notes["text"], notes["sick"])
    return {"model": pipeline}, lambda note: pipeline.predict_proba([note])[0, 1]


def _transformer(notes: pd.DataFrame) -> tuple[dict[str, Any], OwnPass]:
    import transformers

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *set(" ".join(notes["text"]).replace(".", "").split())]
    tokenizer = transformers.BertTokenizer({piece: n for n, piece in enumerate(pieces)}, model_max_length=512)
    with seeded(0):
        model = transformers.DistilBertForSequenceClassification(
            transformers.DistilBertConfig(vocab_size=len(pieces))
        ).eval()

    @torch.no_grad()
    def own_pass(note: str) -> float:
        ids = tokenizer(note, truncation=True, return_tensors="pt")["input_ids"]
        return float(model(ids).logits.softmax(1)[0, 1])

    return {"model": model, "tokenizer": tokenizer}, own_pass


def show_overheads(workload: Workload, repeats: int) -> None:
    print(f"\nA loaded model's `predict`, on one note of {_WORDS} words\n")
    print("| Model | Its own pass | raysweep | Target |\n|---|---|---|---|")
    notes = notes_of(workload, _NOTES, _WORDS)
    for name, build in {"A TF-IDF regression": _regression, "DistilBERT's sizes": _transformer}.items():
        with TemporaryDirectory() as folder:
            own, ours = _timed(*build(notes), notes, Path(folder), repeats)
        most = _TIMES_THE_PASS * own + _MORE_SECONDS
        print(f"| {name} | {in_words(own)} | {in_words(ours)} | {in_words(most)}{', missed' if ours > most else ''} |")


def _timed(given: dict[str, Any], own_pass: OwnPass, notes: pd.DataFrame, out: Path, repeats: int) -> list[float]:
    columns: dict[str, Any] = {"text": "text", "label": "sick", "group": "patient"}
    results = raysweep.check(data=notes, out=out, overrides={"audit.analyses": []}, **columns, **given)
    model = raysweep.load(results.trials["trial_id"][0], out, model=None if "tokenizer" in given else given["model"])
    note = notes["text"][0]
    require_same("the prediction", own_pass(note), model.predict(note)["predictions"][0][0])
    pairs = [(seconds(lambda: own_pass(note)), seconds(lambda: model.predict(note))) for _ in range(repeats)]
    return [*map(median, zip(*pairs, strict=True))]
