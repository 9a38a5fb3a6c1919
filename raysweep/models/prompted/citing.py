"""Asking a language model which sentences it relied on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from raysweep.arrays.sentences import sentence_starts
from raysweep.models.on_text import Answers, TextModel
from raysweep.models.prompted.question import cited_scores, numbered

Replies = Callable[[list[tuple[str, int]]], Iterable[tuple[int, str]]]
"""From numbered notes, each with the answer to account for, to the replies by number."""


def cited(
    model: TextModel,
    documents: Sequence[np.ndarray],
    labels: Sequence[int],
    positive: Sequence[bool],
    token_cap: int,
    replies: Replies,
) -> list[np.ndarray]:
    """The model's own logits must be its answers'."""
    # The answer is the class that is explained or, where that is "not this one", the likeliest other.
    columns = model.outputs[:, list(labels)].T * np.where(positive, 1, -1)[:, None]
    allowed = columns == columns.max(axis=1, keepdims=True)
    answers = np.where(allowed, model.own_logits(documents, token_cap), -np.inf).argmax(axis=1).tolist()

    def work(new: list[int]) -> Iterator[Answers]:
        texts = [model.spelling.text_of(documents[number]) for number in new]
        starts = [*map(sentence_starts, texts)]
        sentences = [
            [text[start:end] for start, end in pairwise([*own, len(text)])]
            for text, own in zip(texts, starts, strict=True)
        ]
        for place, reply in replies([(numbered(own), answers[n]) for n, own in zip(new, sentences, strict=True)]):
            owners = np.searchsorted(starts[place], model.unit_starts(documents[new[place]]), "right") - 1
            yield {place: cited_scores(reply, sentences[place])[owners]}

    return model.remembered("cited", model.keys_of(documents, answers), work)
