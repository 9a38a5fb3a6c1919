"""A language model behind an OpenAI-compatible server, which is asked a question about each note."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from raysweep._util.ids import chained_id, digest
from raysweep.arrays import sentences
from raysweep.cards.card import Card, Traits
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.families import asked
from raysweep.families.base import Env, Family, Opened, Shared, capabilities_of, entry_of, names_of
from raysweep.families.calls import cost_of_calls, measured
from raysweep.families.costs import COSTLY_SAMPLE, Cost, Workload
from raysweep.families.outputs import class_outputs
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability, Model
from raysweep.models.patience import TIME_LIMIT
from raysweep.space.load import Paths
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported
from raysweep.units.pieces import BY_CHARACTERS, ByCharacters

if TYPE_CHECKING:
    from raysweep.models.served.probing import Probed
    from raysweep.models.served.server import Server

_REVISION = 1
_PROBES, _CHECKS = 90, 0.05  # calls at most, and for each call
_COMPARED_SAMPLE = 100  # so that two prompts have enough notes of each class in common
AUDITED_AFRESH = Finding(
    "model_changed", "The server's model is not the one that it had in an earlier run, so it is audited afresh."
)


def _as_json(value: Any) -> Any:
    """A space's values are read as text."""
    if isinstance(value, dict):
        return {key: _as_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_as_json, value)]
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


class ServerKeys(asked.Prompting):
    named_by = "endpoint"
    endpoint: str
    served_name: str | None = None
    system_prompt: str | None = None
    extra_body: Annotated[dict[str, Any], AfterValidator(_as_json)] = {}
    concurrency: Annotated[int, Field(ge=1, le=256)] = 8
    timeout: PositiveFloat = TIME_LIMIT
    allow_host: str | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]{0,63}$")] = "RAYSWEEP_API_KEY"
    environment_proxy: bool = False

    @classmethod
    def default_name(cls, given: Mapping[str, Any]) -> str:
        return PurePath(str(given.get("served_name") or "language model")).name

    def server(self, paths: Paths, **more: Any) -> tuple["Server", str]:
        """And how messages name it."""
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.served.endpoint import Endpoint, checked_url
        from raysweep.models.served.probing import only_model
        from raysweep.models.served.server import Server

        with refusing(paths.about("endpoint")):
            origin = paths.about(f"endpoint {(url := checked_url(self.endpoint))}")
        endpoint = Endpoint(url=url, **self.model_dump(include={*Endpoint.__dataclass_fields__}))
        with refusing(origin):
            name = self.served_name or only_model(endpoint)
        question = self.model_dump(include={"prompt", "system_prompt", "extra_body"})
        return Server(endpoint=endpoint, name=name, chat=self.chat is not False, **question, **more), origin


class ServedKeys(asked.PromptKeys, ServerKeys):
    max_characters: PositiveInt | None = None


class Served(Family):
    keys = ServedKeys

    def open(self, keys: ServedKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.prompted.question import REQUEST
        from raysweep.models.served.model import ServedModel
        from raysweep.models.served.probing import with_sentinels
        from raysweep.models.served.server import rough_tokens

        probed, origin = _probed(keys, paths)
        request, most, answers = keys.citation_prompt or REQUEST, keys.max_characters, probed.server.answers
        divide = ByCharacters(keys.units, most) if most else ByCharacters(keys.units)
        question = keys.model_dump(include={"prompt", "system_prompt", "extra_body", "chat"})
        question |= {"answers": answers, "name": probed.server.name, "top": probed.server.top}
        if not probed.server.top:  # a few answers hardly tell two models apart, so another address is another model
            question["server"] = _address_of(probed)
        revision, identity, changes = _identified(probed, chained_id("question", _REVISION, None, question), paths)

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            with refusing(origin):
                server, warnings = probed.for_notes(cohort.telling_notes()[-1][:most])
            server = with_sentinels(replace(server, noise=identity["noise"]), np.array(identity["reference"]))
            outputs = class_outputs(answers, names, cohort, origin, warnings)
            model = ServedModel(server, request, most, outputs, exclusive=cohort.exclusive)
            tokens = np.mean([rough_tokens(keys.prompt + note[:most]) for note in cohort.some_test_texts(100)])
            reading = {"units": keys.units, "most": most}
            facts = identity | measured(cohort, divide, _PROBES, probed.seconds * max(1, tokens / 100))
            facts |= {"checks": _CHECKS, "call_tokens": tokens, "prompt": keys.prompt, "answers": answers}
            entry = ImportedEntry(
                model_id=chained_id("served", 1, revision, reading | {"outputs": outputs.tolist(), "cites": request}),
                origin=PurePath(server.name).name,
                revision=revision,
                units=BY_CHARACTERS[keys.units],
                capabilities=names_of(model.capabilities),
                window=most,
                facts=facts | {"top": server.top, "may_vary": not server.top, "server": _address_of(probed)},
            )
            read = f"its top {server.top} log probabilities" if server.top else "its words"
            positive = "" if cohort.exclusive else f", and its positive class is {names[1]}"
            return Imported(
                entry,
                Shared(model),
                divide=divide,
                divider_id=chained_id("spelt", sentences.REVISIONS[keys.units], None, reading),
                warnings=[*probed.warnings, *changes, *warnings],
                about=f"is served at {server.endpoint.host} as {entry.origin}. It is read by {read}{positive}",
                was_tried_by_length=not probed.tokens,
            )

        return Opened(for_cohort, answers)

    def describe(self, card: Card) -> Traits:
        model, facts = entry_of(card), entry_of(card).facts
        source = f"the top {facts['top']} log probabilities of its first token" if facts["top"] else "its reply's words"
        return Traits(
            capabilities=capabilities_of(model) | Capability.REWORD,
            shard_size=16,
            audit_defaults={"slow_leave_one_out": True, "sample": COSTLY_SAMPLE},
            compared_sample=_COMPARED_SAMPLE,
            sentence=f"{card.encoder} was {model.origin}, behind a server, given a prompt. Its score for the answers "
            f"{', '.join(facts['answers'])} was from {source}, and its units were {card.units.noun}s.",
            window_unit="characters",
            cut_advice="The question is never cut.",
            prompt=facts["prompt"],
            without_prompt=f"{facts['server']} by {model.units}",
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_calls(card, work)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.served.model import Vouched

        model = env.given()
        return model.reading(env.corpus.spelling, env.memory(card, lambda kept: Vouched(kept, model.server)))

    def measured(self, card: Card, env: Env, model: Any) -> dict[str, Any]:
        bounded = sum(model.is_bounded(env.corpus.document(row)) for row in env.corpus.rows("test"))
        return asked.measured(env, model, env.token_cap) | {"bounded_notes": bounded}

    def remarks(self, card: Card, record: Mapping[str, Any]) -> Iterator[Finding]:
        yield from asked.remarks(card, record)
        if not (notes := record["bounded_notes"]):
            return
        if entry_of(card).facts["top"]:
            said = (
                "For {notes:test note}, an answer was not among the tokens that the server listed for {model}. It was "
                "given the most probability that it could have had, so those notes' drops may be too small."
            )
        else:
            said = "For {notes:test note}, {model} gave none of the answers. Each was taken to be equally likely."
        yield Finding("answer_unlisted", said, notes=notes, model=card.encoder)


def _probed(keys: ServedKeys, paths: Paths) -> tuple["Probed", str]:
    """And how messages name it."""
    from raysweep.models.custom.protocol import refusing
    from raysweep.models.served.probing import Probed
    from raysweep.models.served.replies import LEAST_START

    server, origin = keys.server(paths, answers=keys.ordered_answers)
    if len({answer.strip().casefold()[:LEAST_START] for answer in keys.answers}) < len(keys.answers):
        raise InputError(f"{origin}: a server is read by its first token, so the answers must begin differently.")
    with refusing(origin):
        probed, name = Probed.of(server), server.name
    if (own := probed.server.model) and not own.lower().startswith(name.lower()):
        ignored = "The server was asked for {name}, and says that {own} answered. That is what is audited."
        probed.warnings.append(Finding("other_name", ignored, name=name, own=PurePath(own).name[:100]))
    return probed, origin


def _address_of(probed: "Probed") -> str:
    return digest([probed.server.endpoint.url, probed.server.name])


def _identified(probed: "Probed", question: str, paths: Paths) -> tuple[str, dict[str, Any], list[Finding]]:
    """Its revision, the facts that tell it from another, and any warning.

    Noise gives one model other scores on each run, so it keeps those of the first run in which it was seen.
    """
    earlier = [model for model in paths.earlier() if model.facts.get("question") == question]
    facts = probed.facts | {"question": question}
    if same := next((model for model in earlier if probed.is_as(model.facts)), None):
        return same.revision, {name: same.facts[name] for name in facts}, []
    scores = {"scores": digest(probed.reference.round(4).ravel()), "tokens": probed.tokens, "own": facts["own"]}
    return chained_id("served", _REVISION, question, scores), facts, [AUDITED_AFRESH] if earlier else []
