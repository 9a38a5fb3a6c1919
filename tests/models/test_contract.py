"""Whatever the architecture, the audited scores are those of a new load that is called once, with ids."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from raysweep.arrays.corpus import Spelling
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.prompted.loading import open_prompted
from raysweep.models.sequence.loading import open_classifier
from raysweep.models.sequence.unrolled import Unrolled
from tests.classifiers import Remembering, save_classifier, save_language_model, saved_in, transformers
from tests.helpers import held_out

# Every length in these configs is from 8 to 28 tokens, and the inputs run from under 8 to over 40.
COUNTS = (17, 1, 40, 5, 24, 9, 13, 32, 2)
NOTES = [" ".join((["rest", "plan", "oral", "diet", "dose"] * 9)[count % 5 :][:count]) for count in COUNTS]
TRIED = [NOTES[1], NOTES[6], NOTES[2]]

GROUPED = {"num_key_value_heads": 1, "head_dim": 8}
SLIDING = GROUPED | {"sliding_window": 12}
LONGROPE = {
    "original_max_position_embeddings": 20,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4},
}
YARN = {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 20}}
DYNAMIC = {"max_position_embeddings": 16, "rope_parameters": {"rope_type": "dynamic", "factor": 4.0}}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
TWO_PARTS = {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "decoder_layers": 1, "decoder_attention_heads": 2}
STATES = {"mamba_d_ssm": 16, "mamba_n_heads": 2, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}

CLASSIFIERS = {
    "albert": {"embedding_size": 8},
    "bart": TWO_PARTS | {"init_std": 0.4},
    "bert": {},
    "big_bird": {"block_size": 4, "num_random_blocks": 1},
    "bloom": {},
    "convbert": {"embedding_size": 16, "conv_kernel_size": 9},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pooler_hidden_size": 16},
    "distilbert": {},
    "electra": {},
    "falcon": {},
    "gemma2": SLIDING,
    "gpt_neox": {},
    "llama": DYNAMIC,
    "longformer": {},
    "mistral": {},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8, "initializer_range": 0.2},
    "modernbert": {},
    "mpnet": {},
    "opt": {"ffn_dim": 24, "word_embed_proj_dim": 16, "init_std": 0.4},
    "phi3": LONGROPE,
    "qwen2": YARN,
    "roformer": {},
    "xlm-roberta": {},
}
LANGUAGE_MODELS = {
    "falcon_h1": GROUPED | STATES | {"embedding_multiplier": 5.0},
    "gemma3_text": SLIDING | {"sliding_window_pattern": 2},
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 12},
    "granite": {"embedding_multiplier": 4.0, "logits_scaling": 2.0},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "llama": {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 20}},
    "mamba": {},
    "mistral": {},
    "phi3": LONGROPE,
    "qwen2": GROUPED | DYNAMIC,
    "qwen3": SLIDING | {"use_sliding_window": True, "max_window_layers": 1},
    "t5": {"relative_attention_max_distance": 20, "relative_attention_num_buckets": 8},
}
BINARY = np.array([[-1.0], [1.0]])


def test_there_are_at_least_25_architectures():
    assert len(CLASSIFIERS | LANGUAGE_MODELS) >= 25


def audited_classifier(folder):
    """Its route, and each note's log odds: first in a batch, then beside its attention, then after its gradients."""
    opened = open_classifier(saved_in(folder), "model")
    route, pieces = opened.route_for(TRIED), [own[:, 0] for own in opened.tokeniser.pieces(NOTES)]
    model = opened.model(route, np.eye(len(opened.names), 2) @ BINARY, exclusive=False).reading(Spelling.of(pieces))
    documents = np.c_[: len(NOTES)]
    found = [model.logits_of(documents, 200)[:, 0]]
    ((_, readings, _),) = model.read(held_out(list(documents)), np.arange(len(NOTES)), 200)
    if Capability.DIFFERENTIATE in route.capabilities:
        model.scaled_gradients(documents[:2], [0, 0], np.array([1]), 200)
    model = model.reading(model.spelling)
    return route, [*found, [one.logits[0] for one in readings], model.logits_of(documents[::-1], 1)[::-1, 0]]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_is_audited_as_it_runs(tmp_path, kind):
    folder = save_classifier(tmp_path, kind, 64, **CLASSIFIERS[kind])
    own = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    given = transformers.AutoTokenizer.from_pretrained(folder)(NOTES, truncation=True)["input_ids"]
    assert min(map(len, given)) < 8 < 40 < max(map(len, given))
    with torch.no_grad():
        wanted = np.array([deepcopy(own)(torch.tensor([ids])).logits[0].diff()[0].item() for ids in given])
    assert np.ptp(wanted) > 0.01
    route, found = audited_classifier(folder)
    assert np.array(found) == pytest.approx(np.tile(wanted, (3, 1)), abs=2e-4, rel=1e-4)
    assert route.gap < 1e-4
    assert (Capability.DIFFERENTIATE in route.capabilities) == (kind != "bart")
    # BigBird gives up its sparse attention once it has seen a short text, and the others keep a long text's angles.
    assert (type(route.runner).__name__ == "Fresh") == (kind in ("big_bird", "llama", "phi3"))


@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
def test_a_language_model_is_audited_as_it_runs(tmp_path, kind):
    folder = save_language_model(tmp_path, kind, 128, **LANGUAGE_MODELS[kind])
    opened = open_prompted(saved_in(folder), "model", "{text}?", [",", "."], chat=False, max_length=128)
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    own, tokeniser = auto.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def log_probability(note, answer):
        ids, spelt = tokeniser(f"{note}?")["input_ids"], tokeniser(answer, add_special_tokens=False)["input_ids"]
        total = 0
        for place, token in enumerate(spelt):
            given = {"decoder_input_ids": torch.tensor([[1, *spelt[:place]]])} if kind == "t5" else {}
            logits = deepcopy(own)(torch.tensor([ids if given else ids + spelt[:place]]), **given).logits
            total += logits[0, -1].log_softmax(0)[token].item()
        return total

    logs = np.array([[log_probability(note, answer) for answer in (",", " ,", ".", " .")] for note in NOTES])
    wanted = np.logaddexp(*logs.T[2:]) - np.logaddexp(*logs.T[:2])
    assert np.ptp(wanted) > 0.01
    route, documents = opened.route_for(TRIED), np.c_[: len(NOTES)]
    model = opened.model(route, BINARY, exclusive=False)
    model = model.reading(Spelling.of(np.array([*map(ord, note)]) for note in NOTES), Remembering())
    assert model.logits_of(documents, 200)[:, 0] == pytest.approx(wanted, abs=1e-3, rel=1e-4)
    model.input_gradients(documents[:3], [0] * 3, 200)
    model.memory.clear()
    ((_, readings, _),) = model.read(held_out(list(documents)), np.arange(len(NOTES)), 200)
    assert [one.logits[0] for one in readings] == pytest.approx(wanted, abs=1e-3, rel=1e-4)


def test_a_faster_route_that_is_wrong_for_long_notes_alone_is_given_up(tmp_path, monkeypatch):
    folder, run = save_classifier(tmp_path, "bert", 64), Unrolled.run
    usual, wanted = audited_classifier(folder)

    def wrong(network, sequences, *arguments, **keywords):
        done = run(network, sequences, *arguments, **keywords)
        done.logits[:, 1] += torch.tensor([0.01 * (len(ids) > 30) for ids in sequences])
        return done

    monkeypatch.setattr(Unrolled, "run", wrong)
    route, found = audited_classifier(folder)
    assert (usual.lost, route.lost) == (Capability(0), Capability.PROPAGATE_RELEVANCE | Capability.PERMUTE_ATTENTION)
    assert np.array(found) == pytest.approx(np.array(wanted), abs=1e-4)


def test_a_model_whose_scores_cannot_be_had_twice_is_refused(tmp_path, monkeypatch):
    folder, own = save_classifier(tmp_path, "electra"), transformers.ElectraForSequenceClassification.forward

    def noisy(self, *arguments, **keywords):
        output = own(self, *arguments, **keywords)
        output.logits += torch.rand_like(output.logits)
        return output

    monkeypatch.setattr(transformers.ElectraForSequenceClassification, "forward", noisy)
    with pytest.raises(InputError, match="cannot reproduce its scores"):
        audited_classifier(folder)
