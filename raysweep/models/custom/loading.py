"""Building a user's model from its import path and its weights, and copying one that is in memory."""

import pkgutil
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from raysweep.models.custom.protocol import ModelError, check_methods, described
from raysweep.models.custom.shipped_code import Shipment, importing

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")


def load_function(import_path: str, folder: Path) -> tuple[Any, Shipment]:
    """What the path names, and its code, from which a worker imports it again."""
    with importing(import_path, folder) as shipped:
        return _resolved(import_path), shipped(partial(_resolved, import_path))


def load_module(
    import_path: str, folder: Path, weights: Path, methods: Sequence[str], tried: Callable[[Any], Any]
) -> tuple[Any, Shipment]:
    """What `tried` makes of the user's module, and the module's shipment, with whatever trying it has imported."""
    with importing(import_path, folder) as shipped:
        check_methods(module := _built(import_path), methods)
        _load_weights(module.cpu(), weights)
        model = tried(module)
        try:
            built = detached_copy(module)
            return model, shipped(lambda: built)
        except Exception:  # one that cannot be pickled is built again where it is needed, and given these weights
            dtype = next(module.parameters()).dtype
            return model, shipped(partial(_rebuilt, import_path, dict(module.state_dict()), dtype))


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


class _WithoutGraphs(TorchFunctionMode):
    """A plain deep copy fails on any tensor that a forward pass left behind, wherever the model keeps it."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        if function is Tensor.__deepcopy__ and not arguments[0].is_leaf:
            return arguments[0].detach().clone()
        return function(*arguments, **keywords or {})


def _resolved(import_path: str) -> Any:
    try:
        return pkgutil.resolve_name(import_path)
    except (Exception, SystemExit) as error:
        raise ModelError(
            f"it could not be imported from the space's folder, the working folder or the installed packages: "
            f"{described(error)}"
        ) from None


def _built(import_path: str) -> Any:
    factory = _resolved(import_path)
    try:
        return unwrapped(factory())
    except (Exception, SystemExit) as error:
        raise ModelError(f"it is called with no arguments, and that raised {described(error)}") from None


def _rebuilt(import_path: str, weights: dict[str, Any], dtype: torch.dtype) -> Any:
    module = _built(import_path).to("cpu", dtype).eval().requires_grad_(False)
    module.load_state_dict(weights)
    return module


def _load_weights(module: torch.nn.Module, path: Path) -> None:
    try:
        if path.suffix.lower() == ".safetensors":
            weights = safetensors.torch.load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        weights = _without_wrappers(weights, set(module.state_dict()))
        shapes = {name: tuple(value.shape) for name, value in weights.items()}
    except Exception as error:
        raise ModelError(
            f"{path} must hold a state_dict and nothing else, from torch.save or as .safetensors, and reading it "
            f"as one raised {type(error).__name__}"
        ) from None
    wanted = module.state_dict()
    # safetensors keeps one name for tensors that are tied.
    given = {wanted[name].data_ptr() for name in wanted.keys() & shapes}
    faults = [f"{name} is missing" for name in wanted if wanted[name].data_ptr() not in given]
    faults += [f"{name} is not in the model" for name in shapes if name not in wanted]
    faults += [
        f"{name} should be {tuple(value.shape)} and is {shapes[name]}"
        for name, value in wanted.items()
        if shapes.get(name, value.shape) != value.shape
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise ModelError(f"the weights in {path} do not fit it: {'; '.join(faults[:3])}{more}")
    module.load_state_dict(weights, strict=False)


def _without_wrappers(saved: dict[str, Any], wanted: set[str]) -> dict[str, torch.Tensor]:
    """A training loop saves its weights beside its optimiser, and under its wrappers' names."""
    weights = next((saved[key] for key in _CHECKPOINT_KEYS if isinstance(saved.get(key), dict)), saved)
    if not wanted <= weights.keys():
        weights = {name.replace("_orig_mod.", ""): value for name, value in weights.items()}
    while not wanted & weights.keys() and {name.partition(".")[0] for name in weights} in ({"module"}, {"model"}):
        weights = {name.partition(".")[2]: value for name, value in weights.items()}
    return weights
