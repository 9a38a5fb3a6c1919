"""A model that raysweep has never met, with the five methods that let it be audited.

python -m analysis.own_model codiesp.csv.gz coder.safetensors    # trains it, as its owner would have
"""

import re
import sys
import zlib

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn


class Coder(nn.Module):
    """A convolution over hashed words, with an attention for each label (after Mullenbach et al., 2018)."""

    def __init__(self, labels: int = 25, buckets: int = 2**15, size: int = 64) -> None:
        super().__init__()
        self.embedding = nn.Embedding(buckets, size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.convolution = nn.Conv1d(size, size, 3, padding="same")
        self.queries = nn.Linear(size, labels, bias=False)
        self.head = nn.Linear(size, labels)

    def tokens(self, text: str) -> list[tuple[int, int, int]]:
        words = re.finditer(r"\w+|[^\w\s]", text)
        return [(zlib.crc32(word[0].lower().encode()) % self.embedding.num_embeddings, *word.span()) for word in words]

    def embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids)

    def encode(self, embeddings: Tensor) -> Tensor:
        return self.convolution(embeddings.transpose(1, 2)).tanh().transpose(1, 2)

    def attend(self, states: Tensor) -> Tensor:
        return self.queries(states).transpose(1, 2).softmax(dim=-1)

    def logits(self, states: Tensor, attention: Tensor) -> Tensor:
        return (attention @ states * self.head.weight).sum(dim=-1) + self.head.bias


def train(model: Coder, texts: list[str], labels: Tensor, epochs: int, batch_size: int = 16) -> None:
    documents = [torch.tensor([[token[0] for token in model.tokens(text)]]) for text in texts]
    optimiser, balance = torch.optim.Adam(model.parameters(), 0.01), (1 - labels).sum(0) / labels.sum(0)
    for _ in range(epochs):
        for batch in torch.randperm(len(texts)).split(batch_size):
            states = [model.encode(model.embed(documents[row])) for row in batch]
            logits = torch.cat([model.logits(own, model.attend(own)) for own in states])
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, labels[batch], pos_weight=balance).backward()
            optimiser.step()


if __name__ == "__main__":
    table, weights = sys.argv[1:]
    cases = pd.read_csv(table).query("split != 'test'")
    torch.manual_seed(0)
    coder = Coder()
    train(coder, cases["text"].tolist(), torch.tensor(cases.filter(regex=r"^[A-Z]\d\d$").to_numpy("f4")), epochs=6)
    safetensors.torch.save_file(coder.state_dict(), weights)
