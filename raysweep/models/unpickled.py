"""What a Hugging Face model lacks in a process where it was unpickled, and never built."""

import sys
from contextlib import suppress
from copy import deepcopy
from typing import Any

import torch


def registered(module: Any) -> Any:
    """transformers learns which outputs a class can record only when one is built. Until then it gives none."""
    if (transformers := sys.modules.get("transformers")) and isinstance(module, torch.nn.Module):
        for part in (part for part in module.modules() if isinstance(part, transformers.PreTrainedModel)):
            # An empty one will do. A class that takes more than a config is built by the model that holds it.
            with suppress(Exception), torch.device("meta"), torch.random.fork_rng(devices=[]):
                type(part)(deepcopy(part.config))
    return module
