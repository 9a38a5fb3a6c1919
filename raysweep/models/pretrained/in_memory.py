"""A Hugging Face model or pipeline that its user has loaded already."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from raysweep.errors import InputError
from raysweep.models.custom.loading import unwrapped
from raysweep.models.pretrained.adapters import merge
from raysweep.models.pretrained.hub import Precision, quietly, twin_of

_ZERO_SHOT, _STEPS = "zero-shot-classification", ("preprocess", "_forward", "postprocess")


def is_pipeline(model: Any) -> bool:
    return hasattr(model, "task") and hasattr(model, "tokenizer") and hasattr(model, "model")


@dataclass(frozen=True)
class Loaded:
    """The user's own objects, which are the reference. Only twins and copies of them are ever called."""

    model: Any
    tokeniser: Any
    """None if it was given as a folder or a name."""
    pipeline: Any = None

    @classmethod
    def of(cls, model: Any, tokenizer: Any) -> Self:
        pipeline = model if is_pipeline(model) else None
        if is_pipeline(model):
            model, tokenizer = model.model, model.tokenizer if tokenizer is None else tokenizer
        if tokenizer is None:
            raise InputError(
                f"`model`, a {type(unwrapped(model)).__name__}: it needs its tokeniser too, as `tokenizer`."
            )
        return cls(unwrapped(model), None if isinstance(tokenizer, str | PathLike) else _copied(tokenizer), pipeline)

    @property
    def is_black_box(self) -> bool:
        """Whether it is a pipeline whose scores may be no head's probabilities for the note as it is written."""
        if not self.pipeline or self.model.can_generate():
            return False
        if not all(getattr(self.pipeline, step).__module__.startswith("transformers.") for step in _STEPS):
            return True
        usual = "none" if self.model.config.problem_type == "regression" else ""
        return self.pipeline.task == _ZERO_SHOT or self._of_classifier().get("function_to_apply", usual) == "none"

    def in_precision(self, precision: Precision) -> Self:
        """A user who asks for bfloat16 wants the model as it would run so."""
        if not precision.is_asked or self.model.dtype != torch.float32 or precision.name == "float32":
            return self
        return replace(self, model=deepcopy(self.model).to(torch.bfloat16))

    def with_settings(self, keys: dict[str, Any]) -> dict[str, Any]:
        """A model's keys, with its pipeline's settings where they say nothing."""
        if self.pipeline and not self.model.can_generate():
            return self._of_classifier() | keys
        # A pipeline puts its prefix before a prompt that is given as plain text.
        if self.pipeline and (prefix := self.pipeline._preprocess_params.get("prefix")) and "prompt" in keys:
            prompts = [keys["prompt"]] if isinstance(keys["prompt"], str) else keys["prompt"]
            prefixed = [prefix + prompt for prompt in prompts]
            return keys | {"prompt": prefixed if len(prefixed) > 1 else prefixed[0], "chat": False}
        return keys

    def _of_classifier(self) -> dict[str, Any]:
        reading, function = self.pipeline._preprocess_params, self.pipeline._postprocess_params.get("function_to_apply")
        keys = {"max_length": reading.get("truncation") is not False and reading.get("max_length")}
        keys["function_to_apply"] = function and function.value
        return {key: value for key, value in keys.items() if value}

    def saved_to(self, scratch: Path) -> Path:
        folder = scratch / (Path(self.model.name_or_path).name.strip(".") or type(self.model).__name__)
        with quietly():
            merge(twin_of(self.model)).save_pretrained(folder)
        return tokeniser_saved_to(folder, self.tokeniser) if self.tokeniser else folder


class PipelineScores:
    """A pipeline as a black box: a column for each of its labels."""

    def __init__(self, pipeline: Any, model: Any = None, **settings: Any) -> None:
        self._pipeline, self._model, self._settings = copy(pipeline), model or unwrapped(pipeline.model), settings
        self._pipeline.tokenizer = _copied(pipeline.tokenizer)
        if pipeline.task != _ZERO_SHOT:
            self._labels = [self._model.config.id2label[number] for number in range(self._model.config.num_labels)]
        elif labels := pipeline._preprocess_params.get("candidate_labels"):
            self._labels = labels
        else:
            raise InputError(
                "`model`, a zero-shot pipeline: what should it be asked? Make it with "
                "pipeline(…, candidate_labels=[…]), in the order of the label's 0 and 1."
            )

    @quietly()
    def __call__(self, texts: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame([*map(self._scores, texts)], columns=self._labels)

    def _scores(self, text: str) -> dict[str, float]:
        self._pipeline.model = twin_of(self._model).eval()
        if self._pipeline.task == _ZERO_SHOT:
            answer = self._pipeline(text)
            return dict(zip(answer["labels"], answer["scores"], strict=True))
        try:
            (answer,) = self._pipeline([text], top_k=None, **self._settings)
        except (RuntimeError, IndexError, ValueError):  # unless it is told to cut a long note, it fails on one
            (answer,) = self._pipeline([text], top_k=None, **self._settings | {"truncation": True})
        return {score["label"]: score["score"] for score in answer}


def tokeniser_saved_to(folder: Path, tokenizer: Any) -> Path:
    # A tokeniser keeps the padding and truncation of its last call, which would change the files' hash.
    (tokenizer := _copied(tokenizer))("")
    if tokenizer.truncation_side != type(tokenizer).truncation_side:
        tokenizer.init_kwargs["truncation_side"] = tokenizer.truncation_side
    tokenizer.save_pretrained(folder)
    return folder


def _copied(tokenizer: Any) -> Any:
    if not hasattr(tokenizer, "save_pretrained"):
        raise InputError("`tokenizer` must be a tokeniser from transformers, a folder, or a name on the hub.")
    return deepcopy(tokenizer)
