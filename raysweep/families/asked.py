"""What language models share, in this process or behind a server: a question, and whether it is being answered."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raysweep.cards.card import Card
from raysweep.data.tables.cells import zero_or_one
from raysweep.families.base import Env
from raysweep.findings import Finding
from raysweep.space.base import Several
from raysweep.space.models import OwnModel

_LEAST_ANSWERED = 0.5


class Prompting(OwnModel):
    prompt: str
    chat: bool | None = None

    @model_validator(mode="after")
    def _the_note_has_one_place(self) -> Self:
        if (places := self.prompt.count("{text}")) != 1:
            raise ValueError(f"the prompt must hold {{text}} once, where the note goes, and holds it {places} times")
        return self


class PromptKeys(Prompting):
    answers: Annotated[Several[str], Field(min_length=2)] = ["no", "yes"]
    units: Literal["sentences", "words"] = "sentences"
    citation_prompt: str | None = None

    @model_validator(mode="after")
    def _the_note_is_not_given_again(self) -> Self:
        if "{text}" in (self.citation_prompt or ""):
            raise ValueError("`citation_prompt` follows the prompt and its note, so leave {text} out of it")
        return self

    @property
    def ordered_answers(self) -> list[str]:
        """So that a label of 1 means yes, in whichever order yes and no are given."""
        return self.answers[::-1] if [*map(zero_or_one, self.answers)] == [1, 0] else self.answers


def measured(env: Env, model: Any, token_cap: int) -> dict[str, Any]:
    logs = model.own_logits([*map(env.corpus.document, env.corpus.rows("test"))], token_cap)
    return {"answer_probability": float(np.median(np.exp(logs).sum(axis=1)))}


def remarks(card: Card, record: Mapping[str, Any]) -> Iterator[Finding]:
    if (held := record["answer_probability"]) < _LEAST_ANSWERED:
        yield Finding(
            "hardly_answering",
            "{model} is hardly answering the question: on the median note, its answers hold {held} of the "
            "probability. Ask for just those answers in the prompt, or use a model tuned to instructions.",
            model=card.encoder,
            held=f"{held:.1%}",
        )
