"""Copying a model as its owner left it."""

import io
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

import cloudpickle
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from raysweep.models.custom.protocol import ModelError, described


class _WithoutGraphs(TorchFunctionMode):
    """A plain deep copy fails on any tensor that a forward pass left behind, wherever the model keeps it."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        if function is Tensor.__deepcopy__ and not arguments[0].is_leaf:
            return arguments[0].detach().clone()
        return function(*arguments, **keywords or {})


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Once asked for its hidden states, a Hugging Face model keeps hooks that reach a global context variable."""
        if any(isinstance(part, ContextVar) for part in getattr(value, "__dict__", {}).values()):
            home = sys.modules[type(value).__module__]
            if names := [name for name, own in vars(home).items() if own is value]:
                return pkgutil.resolve_name, (f"{home.__name__}:{names[0]}",)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    _Pickler(content := io.BytesIO()).dump(value)
    return content.getvalue()


def unwrapped(module: Any) -> Any:
    """Without the wrappers of training. A compiled model would be compiled again for every length."""
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
        module = module._orig_mod if hasattr(module, "_orig_mod") else module.module
    return module


def detached_copy(module: Any) -> Any:
    try:
        with _WithoutGraphs():
            return deepcopy(module)
    except Exception as error:
        raise ModelError(f"it is audited as a copy, and copying it raised {described(error)}") from None
