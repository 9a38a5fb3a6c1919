"""The contest in leaving each sentence out of a causal language model's prompt."""

from typing import Any

import numpy as np
import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTemplateInput

from analysis.bench.timing import Contest, Side, require_same
from analysis.bench.workload import Workload
from raysweep.models.fitting import seeded
from raysweep.models.prompted.question import Question
from raysweep.models.prompted.readers import CausalWithCache

_SMOLLM2_135M = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49_152}
_SMOKE_TEST = {"hidden_size": 36, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 100}
_SENTENCES, _TOKENS, _BEFORE, _AFTER, _YES, _NO = 15, 26, 24, 18, 5, 6  # about as a CodiEsp case in a chat template


def captums_ablation(model: Any, tokeniser: Any, question: Question, sentences: list[str], answer: int) -> np.ndarray:
    """The fall in one token's log probability on leaving out each sentence."""

    def prompt(*kept: str) -> str:
        return question.before + "".join(kept) + question.after

    given = TextTemplateInput(prompt, sentences, baselines=[""] * len(sentences))
    attribution = LLMAttribution(FeatureAblation(model), tokeniser)
    return attribution.attribute(given, torch.tensor([answer]), forward_in_tokens=False).seq_attr.cpu().numpy()


def sentence_ablation(workload: Workload, *, target: float) -> Contest:
    import tokenizers
    import transformers

    sizes = _SMOKE_TEST if workload.tokens < 100 else _SMOLLM2_135M
    config = transformers.LlamaConfig(**sizes, num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True)
    with seeded(0):
        model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False).to(workload.device)
    by_word = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(config.vocab_size)}, "w0"))
    by_word.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_object=by_word)
    words = iter(f"w{word % config.vocab_size} " for word in workload.stream)
    before, after, *sentences = (
        "".join(next(words) for _ in range(n)) for n in (_BEFORE, _AFTER, *[_TOKENS] * _SENTENCES)
    )
    question, reader = (
        Question.of(tokeniser, f"{before}{{text}}{after}", chat=False, room=2048),
        CausalWithCache(model, [[(_NO,)], [(_YES,)]]),
    )

    def usual() -> np.ndarray:
        return captums_ablation(model, tokeniser, question, sentences, _YES)

    def ours() -> np.ndarray:
        notes = ["".join(sentences[:left_out] + sentences[left_out + 1 :]) for left_out in range(_SENTENCES + 1)]
        found = dict(reader.score([question.about(note).ids for note in notes], 4096))
        return np.array([(found[_SENTENCES] - found[left_out])[1].item() for left_out in range(_SENTENCES)])

    require_same("the fall in the answer's log probability", usual(), ours())
    remark = f"SmolLM2-135M's sizes, and {_SENTENCES} sentences"
    return Contest(usual=Side(usual, 1), ours=Side(ours, 1), unit="document", target=target, remark=remark)
