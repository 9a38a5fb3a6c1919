import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit
from torch import nn

from analysis.own_model import Coder
from raysweep._util.columns import of_one_label
from raysweep.audit import audit_model
from raysweep.audit.adversary.search import search_adversaries, search_any_head
from raysweep.audit.run import audit_documents
from raysweep.models.batch import Batch
from raysweep.models.custom.adapter import CustomModel
from raysweep.models.fitting import seeded
from raysweep.models.pooled.base import PooledHead
from raysweep.models.pooled.encoders.base import Embedded, States
from tests.helpers import SETTINGS, assert_same_rows, distinct_words, held_out, merged, small_model

TEXTS = ["fever and a dry cough since Monday, no rash", "Zyxwv is well", "pain"]


class Wrapped(nn.Module):
    """A built-in classifier under the protocol. Its texts are token ids, in columns of three."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def tokens(self, text):
        return [(int(text[start : start + 3]), start, start + 3) for start in range(0, len(text), 3)]

    def embed(self, ids):
        return self.model.embed(ids)

    def encode(self, embeddings):
        index = torch.arange(embeddings[..., 0].numel()).view(embeddings.shape[:2])
        return self.model.encoder(Embedded(embeddings.flatten(0, 1), index, index >= 0)).dense()

    def attend(self, states):
        return self.model.attention.scores(States(states), None).softmax(dim=-1)

    def logits(self, states, attention):
        return self.model.logits_under(attention, States(states))


def coder(**methods):
    with seeded(0):
        return type("Changed", (Coder,), methods)(labels=3, buckets=97, size=5)


@pytest.mark.parametrize("attention", ["additive", "labelwise"])
@pytest.mark.parametrize("encoder", ["bilstm", "cnn", "transformer"])
def test_a_wrapped_built_in_model_gives_the_built_in_figures(encoder, attention):
    model, texts = small_model(encoder, attention), distinct_words(23, 17, 17, 1)
    names = ["attention", "gradient", "permutation", "adversary", "capped", "unique", "erasure"]
    wanted = merged(audit_documents(model, held_out(texts), np.arange(4), dict.fromkeys(names, SETTINGS), token_cap=99))
    written = ["".join(f"{word:3}" for word in text) for text in texts]
    found = audit_model(Wrapped(model), written, permutations=20, integration_steps=4)
    predictions = found["prediction" if model.per_label else "predictions"].tolist()
    assert np.ravel(predictions) == pytest.approx(model(Batch.of(texts)).sigmoid().detach().numpy().ravel())
    if model.per_label:
        wanted = [of_one_label({name: row[name] for name in row if np.size(row[name]) == 1}) for row in wanted]
    columns = [name for name in found if name in wanted[0] and not name.startswith("loo")]
    assert len(columns) > 24
    assert_same_rows(found.to_dict("records"), wanted, columns)
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())


def squashed(self, states, attention):
    return 4 * torch.tanh(20 * Coder.logits(self, states, attention) - 20 * self.head.bias)


HEADS = {
    "linear": (Coder.logits, True),
    "with a bypass": (lambda self, states, attention: Coder.logits(self, states, attention) + states.amax(), True),
    "curved": (squashed, False),
    "linear near its own attention": (lambda self, s, a: Coder.logits(self, s, a) + (a.amax(-1) - 0.9).relu(), False),
    "of infinite slope": (lambda self, s, a: Coder.logits(self, s, (a - a.amin(-1, True)).sqrt()), False),
    "mixing its labels": (lambda self, s, a: Coder.logits(self, s, a) + Coder.logits(self, s, a.roll(1, 1)), False),
}


@pytest.mark.parametrize("head", HEADS)
def test_a_head_is_tested_for_linearity(head):
    logits, linear = HEADS[head]
    assert CustomModel.probed(coder(logits=logits), distinct_words(9, 4)).linear == linear


def test_a_head_that_turns_out_curved_is_never_given_an_exact_answer():
    model = coder(logits=lambda self, s, a: (squashed if s.shape[1] > 5 else Coder.logits)(self, s, a))
    with pytest.raises(ValueError, match="linear: false"):
        audit_model(model, [*["a b c"] * 8, TEXTS[0]], analyses="adversary")
    assert "search_jsd" in audit_model(model, TEXTS[1:], analyses="adversary", linear=False, search_steps=2)


def test_a_curved_head_gets_the_search_and_its_own_permutations():
    model = coder(logits=squashed)
    with pytest.warns(UserWarning, match="not linear"):
        found = audit_model(model, TEXTS, search_steps=40, permutations=9, integration_steps=2)
    assert not {"adversary_jsd", "unique", "capped_jsd"} & set(found)
    assert found["search_delta"].max() <= 0.01
    assert found["search_jsd"].max() > 0.1
    with torch.no_grad():
        states = model.encode(model.embed(torch.tensor([[token[0] for token in model.tokens(TEXTS[0])]])))
        attention = model.attend(states).repeat(10, 1, 1)
        own = np.broadcast_to(attention[0, 2], attention[1:, 2].shape)
        attention[1:, 2] = torch.tensor(np.random.default_rng([0, 0]).permuted(own, axis=1))
        outputs = expit(model.logits(states.expand(10, -1, -1), attention)[:, 2].numpy())
    assert found["permutation_delta"][2] == pytest.approx(np.median(np.abs(outputs[1:] - outputs[0])), abs=1e-6)


def test_the_search_for_any_head_is_the_papers_search():
    rng = np.random.default_rng(0)
    attention, logits, options = rng.dirichlet(np.ones(17)), rng.normal(0, 0.1, (17, 2)), {"epsilon": 0.01, "steps": 30}
    (wanted,) = search_adversaries([attention], [logits], [np.random.default_rng(1)], **options)
    found = search_any_head(
        attention, PooledHead(torch.tensor(logits), lambda s, a: a @ s), np.random.default_rng(1), **options
    )
    assert found == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"attend": lambda self, states: 2 * Coder.attend(self, states)}, "sum to 1 over tokens, and gave a sum of 2"),
        ({"attend": lambda self, states: self.queries(states).softmax(1)}, r"here \(1, labels, 10\).*\(1, 10, 3\)"),
        ({"attend": lambda self, states: Coder.attend(self, states) * torch.nan}, "a sum of nan"),
        ({"attend": lambda self, states: (Coder.attend(self, states), states)}, "a tensor, and gave a tuple"),
        ({"logits": lambda self, s, a: Coder.logits(self, s, a)[:, 0]}, r"\(documents, labels\).*gave \(1,\)"),
        ({"logits": lambda self, s, a: self.head(s.mean(1))}, "must use the attention"),
        ({"encode": lambda self, embeddings: embeddings.detach()}, "differentiable"),
        ({"encode": lambda self, embeddings: embeddings + torch.randn_like(embeddings)}, "noise"),
        ({"encode": lambda self, embeddings: embeddings[:, 1:]}, r"here \(1, 10, hidden\), and gave \(1, 9, 5\)"),
        ({"encode": lambda self, e: e + e[:, 1].mean()}, r"on a document of 1 token, encode\(\) raised IndexError"),
        ({"embed": None}, "it lacks embed"),
        ({"tokens": lambda self, text: text.split()}, "three whole numbers"),
        ({"tokens": lambda self, text: [(1, 0, 99)]}, "≤ 43, the text's length"),
        ({"tokens": lambda self, text: [(1, 5, 9), (1, 0, 4)]}, "reading order"),
        ({"tokens": lambda self, text: {}[text]}, r"document 0, tokens\(\) raised KeyError at test_custom_model.py"),
    ],
)
def test_a_breach_of_the_protocol_says_what_was_expected_and_what_came(methods, message):
    with pytest.raises(ValueError, match=message) as raised:
        audit_model(coder(**methods), TEXTS)
    assert "fever" not in str(raised.value)


def test_special_tokens_views_and_kept_attention_are_no_obstacle():
    def attend(self, states):
        self.last = Coder.attend(self, states)
        return self.last

    model = coder(
        tokens=lambda self, text: [(1, 0, 0), *Coder.tokens(self, text), (2, 0, 0)],
        attend=attend,
        logits=lambda self, s, a: Coder.logits(self, s.view(-1, 5).view_as(s), a.view(-1).view_as(a)),
    )
    model.attend(torch.ones(1, 2, 5))
    assert audit_model(model, TEXTS)["tokens"].tolist()[::3] == [12, 5, 3]


def test_the_notebook_call_needs_nothing_heavy():
    script = """
import sys, raysweep.audit
assert "torch" not in sys.modules
from analysis.own_model import Coder
assert len(raysweep.audit.audit_model(Coder(2), ["a dry cough"])) == 2
assert not {"ray", "spacy", "transformers"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
