"""A pooled classifier on a pretrained transformer, frozen or fine-tuned."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, ClassVar

from raysweep._util.log import log
from raysweep.data.text.pieces import Imported
from raysweep.errors import StorageError, counted
from raysweep.models.pooled import ATTENTION
from raysweep.models.pretrained.frozen import FrozenCorpus
from raysweep.space.load import Paths
from raysweep.space.schema import EncoderChoice, Notes
from raysweep.store.entries import ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.trials.base import Cost
from raysweep.trials.context import Context, Plan
from raysweep.trials.frozen_states import Pack, make_room, with_cached_states
from raysweep.trials.imported import LIGHT_SECONDS, PIECES_PER_TOKEN, ImportedTrial, shown_name
from raysweep.trials.pooled import PooledTrial
from raysweep.trials.search import SearchEntry
from raysweep.units.corpus import Corpus

_REVISION = 1


def import_transformer(choice: EncoderChoice, paths: Paths) -> Imported:
    from raysweep.models.pretrained.hub import locate
    from raysweep.models.pretrained.loading import load_encoder

    name, origin = str(choice.transformer), f"{paths.space}, transformer {choice.transformer}"
    folder, revision = locate(name, choice.revision, paths.config_places(name), origin)
    opened = load_encoder(folder, origin, window=choice.window, frozen=choice.frozen, lowercase=choice.lowercase)
    encoder, tokeniser_id = opened.encoder, revision + " recased" * opened.tokeniser.recased
    settings: dict[str, Any] = {"revision": revision, "window": choice.window, "frozen": choice.frozen}
    entry = ImportedEntry(
        model_id=chained_id(
            "transformer", _REVISION, None, settings | ({"recased": True} if opened.tokeniser.recased else {})
        ),
        origin=shown_name(name, folder, revision),
        parameters=encoder.network.num_parameters() - encoder.network.get_input_embeddings().weight.numel(),
        hidden_size=encoder.hidden_size,
        **settings,
    )
    return Imported(entry, encoder, opened.tokenise, tokeniser_id, warnings=opened.warnings)


class TransformerTrial(ImportedTrial, PooledTrial):
    costly_gradients: ClassVar = True

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return bool(stored.get("imported")) and stored["attention"] in ATTENTION

    @classmethod
    def keys(cls, notes: Notes, encoder: EncoderChoice) -> set[str] | None:
        return (set() if encoder.frozen else {"transformer_learning_rate"}) if encoder.transformer else None

    def cost(self, plan: Plan) -> Cost:
        """The first of a frozen transformer's trials bears the cost of its cached states."""
        audited, tokens, notes = super().cost(plan), plan.tokens[self.task], plan.space.notes
        seen = self.settings["epochs"] * (tokens["train"] + tokens["validation"] / 3)
        if not self.imported.frozen:
            seconds, weights = self.forward_seconds() * (tokens["test"] + 3 * seen), 8 * self.imported.parameters
            return Cost(seconds, audited.audit_seconds, audited.memory + 3 * weights, weights)
        choice = notes.encoders[self.order(plan.space) - 1]
        first = (self.attention, self.seed) == ((choice.attention or notes.attention)[0], notes.seeds[0])
        encoded = first * sum(tokens.values())
        states = min(
            2 * PIECES_PER_TOKEN * encoded * self.imported.hidden_size, plan.space.resources.state_cache_gb * 1e9
        )
        return replace(
            audited, training_seconds=self.forward_seconds() * encoded + 4 * LIGHT_SECONDS * seen, disk=states
        )

    def pretrained(self, context: Context) -> Any:
        encoder = context.fetch(self.imported.model_id).reading(self.pieces(context).piece_ids)
        encoder.trains_in_bfloat16 = context.bfloat16
        return encoder

    def word_vectors(self, context: Context) -> Any:
        encoder = self.pretrained(context)
        return encoder.network.get_input_embeddings()(encoder.piece_ids).detach().numpy()

    def reading_new_words(self, context: Context, corpus: Corpus) -> tuple[Corpus, Any]:
        encoder = self.pretrained(context).with_new_words()
        if self.imported.frozen:
            corpus = FrozenCorpus.in_memory(corpus, partial(encoder.encode_pack, corpus, token_cap=context.token_cap))
        return corpus, encoder

    def plain_corpus(self, context: Context) -> Corpus:
        return self.pieces(context).corpus

    def refit_seconds(self, plan: Plan) -> float:
        return super().refit_seconds(plan) if not self.imported.frozen else 1.1 * self.pass_seconds(plan)

    def pass_seconds(self, plan: Plan) -> float:
        return self.forward_seconds() * sum(plan.tokens[self.task].values())

    def corpus(self, context: Context) -> Corpus:
        pieces = self.pieces(context)
        return with_cached_states(context.store.files, self.imported, pieces) if self.imported.frozen else pieces.corpus

    @classmethod
    def prepare(cls, plan: Plan, context: Context, spread: Callable[..., None]) -> None:
        """Cache the frozen states."""
        waiting = [search.default for search in plan.manifest.of(SearchEntry) if isinstance(search.default, cls)]
        waiting += [trial for trial in plan.manifest.of(cls) if not (trial.members or trial.is_complete(context.store))]
        if not (frozen := {(t.imported.model_id, t.imported.pieces_id): t for t in waiting if t.imported.frozen}):
            return
        limit, models = plan.space.resources.state_cache_gb, ((t.imported, t.pieces(context)) for t in frozen.values())
        missing, left_out = make_room(context.store.files, models, limit * 1e9)
        if left_out:
            log.warning(
                f"{counted(left_out, 'pack')} of frozen states will not fit in {limit:g} GB "
                "(resources.state_cache_gb), so every epoch encodes them again. The results are the same."
            )
        if missing:
            log.info(
                f"Encoding {counted(sum(len(pack.rows) for pack in missing), 'document')} with the frozen transformer."
            )
            try:
                spread(_encode, missing)
            except StorageError:
                raise
            except Exception as error:
                log.warning(
                    f"Not every frozen state could be cached ({type(error).__name__}), so trials encode the rest."
                )


def _encode(packs: list[Pack], context: Context, device: str) -> None:
    from raysweep.models.memory import TokenCap, patiently

    cap = TokenCap(context.token_cap)
    for (model_id, pieces_id), its in groupby(packs, lambda pack: (pack.model.model_id, pack.model.pieces_id)):
        pieces = context.fetch(pieces_id)
        encoder = patiently(partial(context.fetch(model_id).reading(pieces.piece_ids).to, device))
        for pack in its:
            pack.write(context.store.files, cap.run(partial(encoder.encode_pack, pieces.corpus, pack.rows)))
