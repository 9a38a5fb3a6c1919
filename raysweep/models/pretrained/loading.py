"""Loading a Hugging Face model as an encoder, for a head that raysweep trains."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.models.pooled.encoders.base import Embedded
from raysweep.models.pretrained.encoder import Transformer
from raysweep.models.pretrained.hub import first_line, quietly, read_model, refuse_weights
from raysweep.models.pretrained.tokenisers import Tokeniser, read_tokeniser

_AS_IT_IS = (
    "To audit a fine-tuned classifier as it is, use `raysweep check`, or `models: [{classifier: …}]` in its task."
)


@dataclass(frozen=True)
class OpenEncoder:
    encoder: Transformer
    tokeniser: Tokeniser
    warnings: list[Finding]

    def tokenise(self, texts: Sequence[str]) -> list[np.ndarray]:
        # A note that spells out "[SEP]" stays text.
        pairs = zip(texts, self.tokeniser.pieces(texts, split_special_tokens=True), strict=True)
        unknown = self.tokeniser.own.unk_token_id or 0
        return [pieces if len(pieces) else np.array([[unknown, 0, len(text)]]) for text, pieces in pairs]


@quietly()
def load_encoder(folder: Path, origin: str, *, window: int, frozen: bool, lowercase: bool | None = None) -> OpenEncoder:
    network, report = read_model(folder, origin, "AutoModel")
    missing = sorted(name for name in report["missing_keys"] if not name.startswith("pooler"))
    refuse_weights(origin, [f"{name} is missing" for name in missing])
    if network.config.is_encoder_decoder:
        raise InputError(f"{origin}: expected an encoder, such as BERT, and this is an encoder with a decoder.")
    tokeniser = read_tokeniser(folder, origin, network, lowercase)
    encoder, warnings = _wrapped(tokeniser.own, network, window, frozen, origin), list(tokeniser.warnings)
    if any(name.endswith("Classification") for name in network.config.architectures or ()):
        dropped = (
            "Under `transformer:` its trained head is dropped, and a new attention and head are trained on its "
            "states, so the verdicts are not about that classifier. {way}"
        )
        warnings.append(Finding("head_dropped", dropped, way=_AS_IT_IS))
    if _reads_one_way(network):
        decoder = (
            "It is a decoder, taken here as an encoder: a word's state reflects only the words before it in its "
            "window. {way}"
        )
        warnings.append(Finding("decoder_as_encoder", decoder, way=_AS_IT_IS))
    return OpenEncoder(encoder, tokeniser, warnings)


@torch.no_grad()
def _reads_one_way(network: Any) -> bool:
    with suppress(RuntimeError):  # some encoders need a longer text
        return torch.equal(*(network(torch.tensor([[2, 3, last]]))[0][0, 0] for last in (2, 4)))
    return False


def _wrapped(tokeniser: Any, network: Any, window: int, frozen: bool, origin: str) -> Transformer:
    """The encoder, once a whole window through it has given what the network gives by itself."""
    try:
        ids = tokeniser("a " * window, truncation=True, max_length=window)
        places = [place for place, sequence in enumerate(ids.sequence_ids()) if sequence is not None]
        ids, inside = ids["input_ids"], slice(places[0], places[-1] + 1)
        specials = {"opening": ids[: inside.start], "closing": ids[inside.stop :]}
        encoder = Transformer(network, **specials, window=window, frozen=frozen, mask_id=tokeniser.mask_token_id)
        with torch.no_grad():
            expected, index = network(torch.tensor([ids]))[0][:, inside], torch.arange(len(places))[None]
            found = encoder(Embedded(encoder.embed(torch.tensor(ids[inside])), index, index >= 0)).dense()
        if not torch.allclose(found, expected, rtol=1e-2, atol=1e-3):
            raise ValueError("its states from embeddings differ from its states from ids, so gradients would mislead")
    except Exception as error:
        raise InputError(f"{origin}: it could not encode a `window` of {window} pieces: {first_line(error)}.") from None
    return encoder
