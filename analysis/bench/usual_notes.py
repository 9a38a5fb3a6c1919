"""Paper A's models and audits, written the usual way: built-in layers on every token, and autograd."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from captum.attr import FeatureAblation, InputXGradient
from scipy.stats import kendalltau
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from raysweep.arrays.corpus import PADDING
from raysweep.models.batch import Batch
from raysweep.models.pooled.classifier import Classifier


class UsualClassifier(nn.Module):
    """A copy of `model`, which has additive attention."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        source: Any = deepcopy(model)
        self.kind, self.embedding, self.head = model.architecture.encoder, source.embedding, source.head
        self.inner, self.query, self.encoder = source.attention.inner, source.attention.query, source.encoder
        if self.kind == "bilstm":
            rightward, leftward = source.encoder.rightward, source.encoder.leftward
            self.encoder = nn.LSTM(rightward.input_size, rightward.hidden_size, bidirectional=True, device=model.device)
            reverse = {f"{name}_reverse": value for name, value in leftward.state_dict().items()}
            self.encoder.load_state_dict(rightward.state_dict() | reverse)

    def counterpart(self, name: str) -> nn.Parameter:
        """The copy of the model's parameter `name`."""
        plain = name.removeprefix("attention.").replace("rightward.", "").replace("leftward.", "")
        return self.get_parameter(plain + "_reverse" * ("leftward." in name))

    def states(self, embedded: Tensor, lengths: Tensor) -> Tensor:
        if self.kind == "bilstm":
            packed = pack_padded_sequence(embedded, lengths.cpu(), batch_first=True, enforce_sorted=False)
            return pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]
        if self.kind == "cnn":
            channels = embedded.transpose(1, 2)
            return torch.cat([layer(channels) for layer in self.encoder.convolutions], dim=1).relu().transpose(1, 2)
        return self.encoder.linear(embedded).relu()

    def attend(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.query(self.inner(states).tanh())[..., 0].masked_fill(~mask, -torch.inf).softmax(dim=1)

    def pooled(self, attention: Tensor, states: Tensor) -> Tensor:
        return self.head(torch.bmm(attention[:, None], states)[:, 0])

    def forward(self, batch: Batch) -> Tensor:
        states = self.states(self.embedding(batch.ids), batch.lengths)
        return self.pooled(self.attend(states, batch.mask), states)


def jsd(p: Tensor, q: Tensor) -> Tensor:
    middle = ((p + q) / 2 + 1e-30).log()
    return (p * ((p + 1e-30).log() - middle) + q * ((q + 1e-30).log() - middle)).sum(dim=-1) / 2


def search(
    head: nn.Linear, states: Tensor, original: Tensor, rng: np.random.Generator, steps: int, epsilon: float = 0.01
) -> float:
    """The largest JSD that the paper's search finds within ε, for one document."""
    scores = torch.tensor(rng.normal(0, 3, (len(original), 5)).T).to(original).contiguous().requires_grad_()
    optimiser = torch.optim.Adam([scores], lr=0.01, amsgrad=True)
    first, second = torch.triu_indices(5, 5, offset=1, device=original.device)
    output, best = head(original @ states).sigmoid(), original.new_zeros(())
    for _ in range(steps):
        candidates = scores.softmax(dim=1)
        change = (head(candidates @ states).sigmoid() - output).abs().amax(dim=1)
        distance = jsd(candidates, original)
        best = best.maximum((distance.detach() * (change <= epsilon)).max())
        spread = jsd(candidates[first], candidates[second])
        optimiser.zero_grad()
        (500 * (change - epsilon).relu().mean() - distance.mean() - spread.mean()).backward()
        optimiser.step()
    return best.item()


def audit(model: UsualClassifier, batch: Batch, word_scores: Tensor, steps: int) -> list[dict[str, float]]:
    """Gradients, permutation, log odds at test and the adversary, for a model of one label."""
    embedded = model.embedding(batch.ids).detach().requires_grad_()
    with torch.no_grad():
        all_states = model.states(embedded, batch.lengths)
        attention = model.attend(all_states, batch.mask)
    gradients = InputXGradient(lambda inputs: model.pooled(attention, model.states(inputs, batch.lengths)).sigmoid())
    importances = gradients.attribute(embedded, target=0).detach().sum(dim=-1).abs()
    rows = []
    for row, length in enumerate(batch.lengths.tolist()):
        original, states = attention[row, :length], all_states[row, :length]
        orders = np.random.default_rng([0, row]).permuted(np.tile(np.arange(length), (100, 1)), axis=1)
        swapped = word_scores[batch.ids[row, :length]].softmax(dim=0)
        outputs = model.head(torch.cat([original[None], swapped[None], original[orders]]) @ states).sigmoid()[:, 0]
        changes = (outputs[1:] - outputs[0]).abs()
        rows.append(
            {
                "gradient_tau": kendalltau(original.cpu(), importances[row, :length].cpu()).statistic,
                "permutation_delta": changes[1:].quantile(0.5).item(),
                "logodds_delta": changes[0].item(),
                "logodds_jsd": jsd(swapped, original).item(),
                "adversary_jsd": search(model.head, states, original, np.random.default_rng([0, row]), steps),
            }
        )
    return rows


@torch.no_grad()
def ablation(model: UsualClassifier, text: Tensor, count: int) -> Tensor:
    """Captum's change in the logit on deleting each of the first `count` tokens."""

    def without_blanks(first: Tensor) -> Tensor:
        kept = torch.cat([first[0].long(), text[count:]])
        kept = kept[kept != PADDING]
        return model(Batch(kept[None], torch.tensor([len(kept)], device=text.device)))

    return FeatureAblation(without_blanks).attribute(text[None, :count].float(), baselines=PADDING)[0]
