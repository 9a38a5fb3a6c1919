"""A task's documents as a transformer or a user's model divides them, with each piece tied to its word."""

from dataclasses import dataclass, replace

import numpy as np

from raysweep.units.corpus import Corpus

MOST_IDS = 2**27


@dataclass(frozen=True)
class Pieces:
    """A token id stands for a piece within one word, so it keeps its word wherever erasure moves it."""

    corpus: Corpus
    piece_ids: np.ndarray  # (token ids,): the model's own id
    words: np.ndarray  # (token ids,): the word's id in the task's vocabulary
    shared_by: np.ndarray  # (token ids,): how many pieces the word has

    def scores(self, word_scores: np.ndarray) -> np.ndarray:
        """Scores whose softmax divides each word's attention equally among its pieces."""
        return word_scores[..., self.words] - np.log(self.shared_by)

    def in_model_ids(self) -> Corpus:
        return replace(self.corpus, ids=self.piece_ids[self.corpus.ids])
