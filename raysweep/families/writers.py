"""Language models that write a text from a source, in this process or behind a server."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from raysweep._util.ids import chained_id, digest
from raysweep.errors import InputError
from raysweep.families import asked, hugging_face, served
from raysweep.families.base import Family, Opened, Shared
from raysweep.families.costs import SECONDS_PER_PARAMETER
from raysweep.findings import Finding
from raysweep.space.load import Paths
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported

if TYPE_CHECKING:
    from raysweep.models.writing import Writer

_REVISION = 1
_SERVED_SECONDS = 1e-3  # a token, which nothing here can know


class WritingKeys(asked.Prompting):
    max_new_tokens: PositiveInt = 1024
    entailment: str | None = None


class WriterKeys(WritingKeys, hugging_face.FromTransformers):
    named_by = "llm"
    llm: str


class ServedWriterKeys(WritingKeys, served.ServerKeys):
    pass


class InProcess(Family):
    form, keys = "visits", WriterKeys

    def open(self, keys: WriterKeys, paths: Paths) -> Opened:
        from raysweep.models.pretrained.hub import refused_as
        from raysweep.models.prompted.loading import LanguageModel
        from raysweep.models.writing.local import LocalWriter

        origin = paths.about(f"llm {keys.llm}")
        saved, revision, tokeniser = hugging_face.located(keys.llm, keys, paths, origin)
        language = LanguageModel.of(saved, origin, revision, keys.max_length, keys.chat, keys.dtype)
        with refused_as(f"{origin}: it could not score a statement"):
            writer = LocalWriter(language, keys.prompt, keys.max_new_tokens)
            is_as_given = writer.agrees_with(
                paths.loaded.in_precision(language.precision).model if paths.loaded else None
            )
        if not is_as_given:
            raise InputError(f"{origin}: its scores change from one call to the next, or once it is saved and loaded.")
        asking = {"tokeniser": tokeniser, "asked": [writer.question.before, writer.question.after, language.length]}
        entry = ImportedEntry(
            model_id=chained_id("writer", _REVISION, revision, asking | {"dtype": language.precision.name}),
            origin=hugging_face.shown_name(keys.llm, saved.adapter or saved.weights, revision),
            revision=revision,
            units="passages",
            parameters=language.model.num_parameters(),
            facts={"token_seconds": 1.5 * SECONDS_PER_PARAMETER * language.model.num_parameters()},
        )
        return _opened(entry, writer, keys, paths, language.tokeniser.warnings)


class BehindAServer(Family):
    form, keys = "visits", ServedWriterKeys

    def open(self, keys: ServedWriterKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.writing.served import ServedWriter

        server, origin = keys.server(
            paths, answers=(), parameters={"max_tokens": keys.max_new_tokens, "temperature": 0}
        )
        with refusing(origin):
            writer = ServedWriter.of(server)
        asking = keys.model_dump(include={"prompt", "system_prompt", "extra_body", "chat"}) | {"name": server.name}
        facts = {"question": chained_id("writing", _REVISION, None, asking), "reference": writer.reference.tolist()}
        # Its scores differ a little from run to run, so it keeps those of the first in which it was seen.
        earlier = [model.facts for model in paths.earlier() if model.facts.get("question") == facts["question"]]
        same = next((its for its in earlier if writer.is_as(its["reference"])), None)
        facts["reference"] = (same or facts)["reference"]
        revision = chained_id("served writer", _REVISION, facts["question"], {"scores": digest(facts["reference"])})
        entry = ImportedEntry(
            model_id=revision,
            origin=PurePath(server.name).name,
            revision=revision,
            units="passages",
            facts=facts | {"token_seconds": _SERVED_SECONDS},
        )
        return _opened(entry, writer, keys, paths, [served.AUDITED_AFRESH] if earlier and not same else [])


def _opened(
    entry: ImportedEntry, writer: "Writer", keys: WritingKeys, paths: Paths, warnings: Sequence[Finding]
) -> Opened:
    """Its `scores_id` stays as it is whatever judges its statements, so that no score is worked out again."""
    facts: dict[str, Any] = {"scores_id": entry.model_id, "max_new_tokens": keys.max_new_tokens, "judge": None}
    if keys.entailment:
        from raysweep.models.writing.entailment import Judge

        origin, usual = (
            paths.about(f"entailment {keys.entailment}"),
            hugging_face.FromTransformers.model_construct(name=""),
        )
        saved, revision, _ = hugging_face.located(keys.entailment, usual, paths, origin)
        writer.judge = Judge.of(saved, origin)
        facts["judge"] = hugging_face.shown_name(keys.entailment, saved.weights, revision)
        entry.model_id = chained_id("judged", _REVISION, entry.model_id, {"judge": revision})
    entry.facts |= facts
    return Opened(lambda *_: Imported(entry, Shared(writer), warnings=warnings))
