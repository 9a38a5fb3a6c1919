"""A pooled classifier on a pretrained transformer, frozen or fine-tuned."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from raysweep._util.ids import chained_id
from raysweep._util.log import log
from raysweep.arrays.corpus import TRANSFORMER_MEMORY, Corpus
from raysweep.cards.card import Card, Traits
from raysweep.errors import StorageError, counted
from raysweep.families.base import Env, EnvOf, Opened, Spread, entry_of
from raysweep.families.costs import LIGHT_SECONDS, PIECES_PER_TOKEN, Cost, Workload, cost_of_scoring, forward_seconds
from raysweep.families.frozen_states import FrozenCorpus, Pack, make_room, with_cached_states
from raysweep.families.hugging_face import shown_name
from raysweep.families.pooled import Pooled
from raysweep.families.regression import word_scores
from raysweep.models.pooled import ATTENTION
from raysweep.space.load import Paths
from raysweep.space.schema import EncoderChoice, Notes, Space
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported

_REVISION = 1


class Encoder(Pooled):
    keys = EncoderChoice

    def open(self, keys: EncoderChoice, paths: Paths) -> Opened:
        from raysweep.models.pretrained.encoder import load_encoder
        from raysweep.models.pretrained.hub import locate

        name, origin = str(keys.transformer), f"{paths.space}, transformer {keys.transformer}"
        folder, revision = locate(name, keys.revision, paths.config_places(name), origin)
        opened = load_encoder(folder, origin, window=keys.window, frozen=keys.frozen, lowercase=keys.lowercase)
        network, is_recased = opened.encoder.network, opened.tokeniser.recased
        identity = {"revision": revision, "window": keys.window, "frozen": keys.frozen}
        entry = ImportedEntry(
            model_id=chained_id("transformer", _REVISION, None, identity | ({"recased": True} if is_recased else {})),
            origin=shown_name(name, folder, revision),
            revision=revision,
            units="pieces",
            parameters=network.num_parameters() - network.get_input_embeddings().weight.numel(),
            window=keys.window,
            facts={"hidden_size": opened.encoder.hidden_size, "frozen": keys.frozen},
        )
        tokeniser_id = f"{revision} recased" if is_recased else revision
        about = f"is pinned to {revision}"
        imported = Imported(entry, opened.encoder, opened.tokenise, tokeniser_id, opened.warnings, about)
        return Opened(lambda *_: imported)

    def settings_of(self, notes: Notes, encoder: EncoderChoice) -> set[str] | None:
        if not encoder.transformer:
            return None
        return set() if encoder.frozen else {"transformer_learning_rate"}

    def describe(self, card: Card) -> Traits:
        model, training = entry_of(card), "frozen" if _is_frozen(card) else "fine-tuned without dropout"
        traits = super().describe(card)
        traits.is_heavy, traits.has_costly_gradients, traits.shard_size = not _is_frozen(card), True, 32
        traits.sentence = (
            f"The encoder {card.encoder} was the pretrained {model.origin} (revision {model.revision}), {training}, "
            f"reading windows of {model.window} word pieces; the attention that we audited pools the states of all "
            "windows."
        )
        return traits

    def cost(self, card: Card, work: Workload) -> Cost:
        """The first of a frozen transformer's trials bears the cost of its cached states."""
        model, notes, per_token = entry_of(card), work.space.notes, forward_seconds(card)
        seen, tokens = card.settings["epochs"] * work.units_an_epoch, sum(work.units.values())
        audited = replace(cost_of_scoring(card, work), pass_seconds=per_token * tokens)
        if not _is_frozen(card):
            seconds, weights = per_token * (work.units["test"] + 3 * seen), 8 * model.parameters
            return replace(audited, training_seconds=seconds, memory=audited.memory + 3 * weights, disk=weights)
        choice = next(choice for choice in notes.encoders if choice.name == card.encoder)
        is_first = (card.attention, card.seed) == ((choice.attention or notes.attention)[0], notes.seeds[0])
        encoded = tokens if is_first else 0
        states = 2 * PIECES_PER_TOKEN * encoded * model.facts["hidden_size"]
        return replace(
            audited,
            training_seconds=per_token * encoded + 4 * LIGHT_SECONDS * seen,
            disk=min(states, work.space.resources.state_cache_gb * 1e9),
            refit_seconds=1.1 * per_token * tokens,
        )

    def corpus(self, card: Card, env: Env) -> Corpus:
        return with_cached_states(env.cache, entry_of(card), env.corpus) if _is_frozen(card) else env.corpus

    def token_cap(self, card: Card, env: Env) -> int:
        return max(1, env.token_cap // TRANSFORMER_MEMORY)

    def pretrained(self, card: Card, env: Env) -> Any:
        encoder = env.given().reading(env.corpus.piece_ids)
        encoder.trains_in_bfloat16 = env.bfloat16
        return encoder

    def load(self, card: Card, env: Env) -> Any:
        """Each set of documents has its own token ids."""
        model = super().load(card, env)
        model.encoder.reading(env.corpus.piece_ids)  # type: ignore[operator]
        if ATTENTION[card.attention].needs_regression:
            model.with_word_scores(word_scores(card, env))
        return model

    def word_vectors(self, card: Card, env: Env) -> Any:
        encoder = self.pretrained(card, env)
        return encoder.network.get_input_embeddings()(encoder.piece_ids).detach().numpy()

    def reading_new_words(self, card: Card, env: Env, corpus: Corpus) -> tuple[Corpus, Any]:
        encoder = self.pretrained(card, env).with_new_words()
        if _is_frozen(card):
            corpus = FrozenCorpus.in_memory(corpus, partial(encoder.encode_pack, corpus, token_cap=env.token_cap))
        return corpus, encoder

    def share_work(self, waiting: Sequence[Card], space: Space, env_of: EnvOf, spread: Spread) -> None:
        """Cache the frozen states."""
        frozen = {(entry_of(card).model_id, entry_of(card).pieces_id): card for card in waiting if _is_frozen(card)}
        if not frozen:
            return
        limit, envs = space.resources.state_cache_gb, [env_of(card) for card in frozen.values()]
        models = [(entry_of(card), env.corpus) for card, env in zip(frozen.values(), envs, strict=True)]
        missing, left_out = make_room(envs[0].cache, models, limit * 1e9)
        if left_out:
            log.warning(
                f"{counted(left_out, 'pack')} of frozen states will not fit in {limit:g} GB "
                "(resources.state_cache_gb), so every epoch encodes them again. The results are the same."
            )
        if not missing:
            return
        log.info(
            f"Encoding {counted(sum(len(pack.rows) for pack in missing), 'document')} with the frozen transformer."
        )
        try:
            spread(_encode, [(frozen[pack.model.model_id, pack.model.pieces_id], pack) for pack in missing])
        except StorageError:
            raise
        except Exception as error:
            log.warning(f"Not every frozen state could be cached ({type(error).__name__}), so trials encode the rest.")


def _is_frozen(card: Card) -> bool:
    return entry_of(card).facts["frozen"]


def _encode(packs: list[tuple[Card, Pack]], env_of: EnvOf) -> None:
    from raysweep.models.devices import TokenCap, patiently

    for card, pairs in groupby(packs, itemgetter(0)):
        env = env_of(card)
        encoder = patiently(partial(env.given().reading(env.corpus.piece_ids).to, env.device))
        cap = TokenCap(env.token_cap)
        for _, pack in pairs:
            pack.write(env.cache, cap.run(partial(encoder.encode_pack, env.corpus, pack.rows)))
