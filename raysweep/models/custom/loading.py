"""Building a user's model from its import path and weights, and packing it, with its code, for the workers."""

import io
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from raysweep.models.custom.adapter import CustomModel
from raysweep.models.custom.protocol import METHODS, ModelError, check_methods, checked_tokens, described
from raysweep.models.custom.shipped_code import Shipment, Source

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")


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


def load_custom_model(
    import_path: str, folder: Path, weights: Path, texts: Sequence[str], origin: str, labels: int
) -> tuple[CustomModel, Shipment, dict[str, np.ndarray]]:
    """The model, tried on the `texts` from `origin`; its shipment; and each text's tokens."""
    tokens: dict[str, np.ndarray] = {}

    def tried(module: Any) -> CustomModel:
        tokens.update(_tokens(module, texts, origin))
        return CustomModel.probed(module, [found[:, 0] for found in tokens.values()], labels)

    model, shipment = load_module(import_path, folder, weights, METHODS, tried)
    return model, shipment, tokens


def load_module(
    import_path: str, folder: Path, weights: Path, methods: Sequence[str], tried: Callable[[Any], Any]
) -> tuple[Any, Shipment]:
    """What `tried` makes of the user's module, and the module's shipment."""
    with _importing(import_path, folder, Path()) as users_modules:
        check_methods(module := _built(import_path), methods)
        _load_weights(module.cpu(), weights)
        model = tried(module)
        sources = {name: Source.of(sys.modules[name]) for name in sorted(users_modules())}
        return model, Shipment(_pickled(module, import_path), sources)


@contextmanager
def _importing(import_path: str, *folders: Path) -> Iterator[Callable[[], set[str]]]:
    """Yields what lists the model's own modules: its package, and whatever else it brings in that is not installed."""
    path, package = list(sys.path), import_path.partition(":")[0].split(".")[0]
    if package == "__main__":
        raise ModelError("its code must be in a file that can be imported, since its id hashes that file")
    # A notebook may have imported them already, and the files may have changed since.
    set_aside = {name: sys.modules.pop(name) for name in _imported_from_loose_files()}
    earlier = set(sys.modules)

    def users_modules() -> set[str]:
        found = set()
        for name, module in list(sys.modules.items()):
            top = name.split(".")[0]
            if (place := _source_of(module)) and (top == package or not (name in earlier or _is_installed(top, place))):
                found.add(name)
        return found

    sys.path[:0] = [str(folder.absolute()) for folder in folders]
    invalidate_caches()
    try:
        yield users_modules
    finally:
        for name in users_modules() - earlier:  # so that the next model's code is found afresh
            del sys.modules[name]
        sys.modules.update(set_aside)
        sys.path[:] = path


def _imported_from_loose_files() -> list[str]:
    """The modules that are safe to import afresh: plain Python, from no folder that packages are installed in."""
    origins = {
        name: getattr(getattr(module, "__dict__", {}).get("__spec__"), "origin", None)
        for name, module in list(sys.modules.items())
    }
    tops = {name for name in origins if "." not in name} - {"__main__"}
    tops -= {name.split(".")[0] for name, origin in origins.items() if str(origin).endswith((".so", ".pyd"))}
    places = {top: place for top in tops if (place := _source_of(sys.modules[top])) and not _is_installed(top, place)}
    roots = {top: place.parents[place.name == "__init__.py"] for top, place in places.items()}
    loose = {top for top, root in roots.items() if not any(root.glob("*.dist-info"))}
    return [name for name in origins if name.split(".")[0] in loose]


def _source_of(module: Any) -> Path | None:
    """Its Python file, or its folder if it has no __init__.py."""
    if (spec := getattr(module, "__dict__", {}).get("__spec__")) is None:
        return None
    if spec.origin is None:
        return next(map(Path, spec.submodule_search_locations or ()), None)
    return Path(spec.origin) if spec.origin.endswith(".py") else None


def _is_installed(package: str, place: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return package == "raysweep" or any(map(place.is_relative_to, folders))


def load_function(import_path: str, folder: Path) -> tuple[Any, Shipment]:
    """What the path names, and its code, from which a worker imports it again."""
    with _importing(import_path, folder, Path()) as users_modules:
        function = _resolved(import_path)
        sources = {name: Source.of(sys.modules[name]) for name in sorted(users_modules())}
    return function, Shipment(pickled(_Recipe(_resolved, import_path)), sources)


def _resolved(import_path: str) -> Any:
    try:
        return pkgutil.resolve_name(import_path)
    except Exception as error:
        raise ModelError(
            f"it could not be imported from the space's folder, the working folder or the installed packages: "
            f"{described(error)}"
        ) from None


def _built(import_path: str) -> Any:
    factory = _resolved(import_path)
    try:
        return unwrapped(factory())
    except Exception as error:
        raise ModelError(f"it is called with no arguments, and that raised {described(error)}") from None


def _load_weights(module: torch.nn.Module, path: Path) -> None:
    try:
        if path.suffix.lower() == ".safetensors":
            weights = safetensors.torch.load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        weights = _own_names(weights, set(module.state_dict()))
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


def _own_names(saved: dict[str, Any], wanted: set[str]) -> dict[str, torch.Tensor]:
    """A training loop saves its weights beside its optimiser, and under its wrappers' names."""
    weights = next((saved[key] for key in _CHECKPOINT_KEYS if isinstance(saved.get(key), dict)), saved)
    if not wanted <= weights.keys():
        weights = {name.replace("_orig_mod.", ""): value for name, value in weights.items()}
    while not wanted & weights.keys() and {name.partition(".")[0] for name in weights} in ({"module"}, {"model"}):
        weights = {name.partition(".")[2]: value for name, value in weights.items()}
    return weights


def _tokens(module: Any, texts: Sequence[str], origin: str) -> dict[str, np.ndarray]:
    """By the text of each test document."""
    tokens = {}
    for number, text in enumerate(texts, start=1):
        try:
            tokens[text] = checked_tokens(module, text)
        except ModelError as error:
            raise ModelError(f"on test document {number:,} of {origin}, {error}") from None
    return tokens


def _pickled(module: Any, import_path: str) -> bytes:
    """One that cannot be pickled is built again where it is needed, and given these weights."""
    try:
        return pickled(detached_copy(module))
    except Exception:
        return pickled(_Recipe(_rebuilt, import_path, dict(module.state_dict()), next(module.parameters()).dtype))


class _Recipe:
    """Unpickling it makes the call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _rebuilt(import_path: str, weights: dict[str, Any], dtype: torch.dtype) -> Any:
    module = _built(import_path).to("cpu", dtype).eval().requires_grad_(False)
    module.load_state_dict(weights)
    return module
