"""A simulated GPU: tensors of a device of their own, over the CPU's memory and kernels.

It refuses what CUDA refuses, counts operators and the synchronisations that CUDA would make, and can run out of memory.
It says nothing of speed or of a GPU's rounding. A backend cannot be unregistered, so `install` needs its own process.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils import backend_registration

from raysweep.models import devices

NAME, MOST_RNN_STEPS = "sim", 65_535
SWITCH = "SIMULATED_GPU"
"""Set in the environment of a test process that is to use it."""
_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_VIEWS = "as_strided view _reshape_alias unfold view_as_real view_as_complex set_.source_Storage_storage_offset"
# The size of their result depends on the values, or they give a Python number.
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "equal", "bincount"}
_INDEXING = {"index", "_index_put_impl_"}
aten = torch.ops.aten


@dataclass
class Device:
    memory: int = 24 * 2**30
    neighbour: int = 0
    """Bytes that another process holds."""
    has_float64: bool = True
    live: int = 0
    operators: Counter = field(default_factory=Counter)
    synchronisations: Counter = field(default_factory=Counter)

    def reset(self):
        self.neighbour, self.has_float64 = 0, True
        self.operators.clear()
        self.synchronisations.clear()


DEVICE = Device()
_LIBRARIES = []


class _Allocation:
    size = 0

    def __init__(self, storage):
        size = storage.nbytes()
        if DEVICE.live + DEVICE.neighbour + size > DEVICE.memory:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes (simulated).")
        self.storage, self.size = storage, size
        DEVICE.live += size

    def __del__(self):
        DEVICE.live -= self.size


def _is_ours(value):
    return isinstance(value, Tensor) and not value.is_cpu and not value.is_meta


def _point(tensor, storage, like):
    set_ = aten.set_.source_Storage_storage_offset
    return set_.redispatch(_ON_CPU, tensor, storage, like.storage_offset(), like.shape, like.stride())


def _on_cpu(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not _is_ours(value):
        return value
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype)
    storage = value.untyped_storage().allocation.storage
    return torch.empty(0, dtype=value.dtype).set_(storage, value.storage_offset(), value.shape, value.stride())


def _on_device(value, tensor=None):
    if not isinstance(value, Tensor):
        return value
    if value.dtype == torch.float64 and not DEVICE.has_float64:
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64.")
    tensor = torch._C._acc.create_empty_tensor((0,), value.dtype) if tensor is None else tensor
    allocation = _Allocation(own := value.untyped_storage())
    storage = torch._C._construct_storage_from_data_pointer(own.data_ptr(), tensor.device, own.nbytes())
    storage.allocation = allocation
    return _point(tensor, storage, value)


def _leaves(values):
    """An operator's arguments nest one deep at most. Torch's own pytrees would take most of the tests' time."""
    return [leaf for value in values for leaf in (value if isinstance(value, list | tuple) else [value])]


def _mapped(function, value):
    return type(value)(map(function, value)) if isinstance(value, list | tuple) else function(value)


@cache
def _signature(operator):
    """Its name, its arguments' names, those that must be tensors, and those that it writes to."""
    name, arguments = operator._schema.name.partition("::")[2], operator._schema.arguments
    takes_numbers = torch._C._should_allow_numbers_as_tensors(name)
    tensors = {one.name for one in arguments if str(one.type) == "Tensor" and not takes_numbers}
    written = {one.name for one in arguments if one.alias_info and one.alias_info.is_write}
    return name, [one.name for one in arguments], tensors, written


def _fallback(operator, *arguments, **keywords):
    name, keys, tensor_keys, written = _signature(operator)
    given = dict(zip(keys, arguments, strict=False)) | keywords
    tensors = [value for value in _leaves(given.values()) if isinstance(value, Tensor)]
    indices = [index for index in arguments[1] if index is not None] if name in _INDEXING else []
    strays = [one for one in tensors if not _is_ours(one) and one.ndim and not any(one is i for i in indices)]
    if strays:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found two.")
    DEVICE.operators[name] += not name.startswith("empty")
    if name in _WAITING or any(index.dtype == torch.bool or not _is_ours(index) for index in indices):
        DEVICE.synchronisations[name] += 1
    seen = {key: _mapped(_on_cpu, value) for key, value in given.items()}
    for key in tensor_keys & given.keys():
        if isinstance(seen[key], int | float):  # torch unwraps a number for Python
            seen[key] = torch.tensor(seen[key], dtype=torch.float64 if isinstance(seen[key], float) else None)
    result = operator(**seen)
    originals = {}
    for key in written & given.keys():
        for own, alias in zip(_leaves([given[key]]), _leaves([seen[key]]), strict=True):
            originals[id(alias)] = own if not _is_ours(own) or own.shape == alias.shape else _on_device(alias, own)
    return _mapped(lambda value: originals[id(value)] if id(value) in originals else _on_device(value), result)


def _copy_from(source, target, non_blocking=False):
    DEVICE.operators["copy_"] += 1
    if _is_ours(source) != _is_ours(target) and not (non_blocking and _is_ours(target)):
        DEVICE.synchronisations["upload" if _is_ours(target) else "download"] += 1
    _on_cpu(target).copy_(_on_cpu(source))
    return target


class _Whole(torch.autograd.Function):
    """One of the CPU's composite functions, as the single operator that it is under CUDA."""

    @staticmethod
    def forward(context, name, function, refusal, *tensors):
        DEVICE.operators[name] += 1
        with torch.enable_grad(), torch.autocast(NAME, enabled=False):
            context.inputs = [_on_cpu(one.detach()).clone().requires_grad_(one.requires_grad) for one in tensors]
            context.outputs, context.name, context.refusal = function(*context.inputs), name, refusal
        return tuple(_on_device(one.detach().clone()) for one in context.outputs)

    @staticmethod
    def backward(context, *gradients):
        if context.refusal:
            raise RuntimeError(context.refusal)
        DEVICE.operators[f"{context.name}_backward"] += 1
        wanted = [one for one in context.inputs if one.requires_grad]
        slopes = [_on_cpu(one) for one in gradients]
        found = iter(torch.autograd.grad(context.outputs, wanted, slopes, retain_graph=True, allow_unused=True))
        return None, None, None, *(_on_device(next(found)) if one.requires_grad else None for one in context.inputs)


def _recurrent(function):
    def run(inputs, state, weights, biases, layers, dropout, training, both_ways, batch_first):
        states, by_cudnn = list(state) if isinstance(state, list | tuple) else [state], torch.backends.cudnn.enabled
        if by_cudnn and inputs.shape[batch_first] > MOST_RNN_STEPS:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_SUPPORTED.")

        def on_cpu(inputs, *rest):
            own = list(rest[: len(states)]) if len(states) > 1 else rest[0]
            options = biases, layers, dropout, training, both_ways, batch_first
            return function(inputs, own, list(rest[len(states) :]), *options)

        refusal = "cudnn RNN backward can only be called in training mode" * (by_cudnn and not training)
        return _Whole.apply("cudnn_rnn" if by_cudnn else "native_rnn", on_cpu, refusal, inputs, *states, *weights)

    return run


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    def on_cpu(*tensors):
        mask = tensors[3] if len(tensors) > 3 else None
        return [torch.nn.functional.scaled_dot_product_attention(*tensors[:3], mask, dropout_p, is_causal, **options)]

    return _Whole.apply("sdpa", on_cpu, "", query, key, value, *[attn_mask] * (attn_mask is not None))[0]


def _linear(inputs, weight, bias=None):
    """Autocast, for the operator that matters."""
    half = [None if one is None else one.bfloat16() for one in (inputs, weight, bias)]
    with torch.autocast(NAME, enabled=False):
        return torch.nn.functional.linear(*half)


class _Module(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    _LIBRARIES.extend(both := (torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")))
    everything, some = both
    everything.fallback(_fallback, "PrivateUse1")
    everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    some.impl("linear", _linear, "AutocastPrivateUse1")
    some.impl("_copy_from", _copy_from, "PrivateUse1")
    for name in _VIEWS.split():
        some.impl(name, partial(_overload(name).redispatch, _ON_CPU), "PrivateUse1")
    # Their default kernels are for backends that lack them, and refuse or take many steps.
    for name in ("convolution", "convolution_backward", "native_layer_norm", "native_layer_norm_backward"):
        some.impl(name, partial(_fallback, _overload(name)), "PrivateUse1")
    for name, kernel in {
        "lstm.input": _recurrent(torch.lstm),
        "gru.input": _recurrent(torch.gru),
        "scaled_dot_product_attention": _attention,
    }.items():
        some.impl(name, kernel, "AutogradPrivateUse1")
    Tensor.is_cuda = property(_is_ours)
    # Or the backward pass would run on a thread of its own, which loses a Python error's type.
    torch.autograd.set_multithreading_enabled(False)
    return torch.device(NAME)


def _overload(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def as_cuda(patch):
    """Answer for `torch.cuda`, as a card with bfloat16 would."""
    patch.setattr(devices, "GPU", NAME)
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: True)
    patch.setattr(torch.cuda, "synchronize", lambda *_: None)
    patch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "compute_90"])
    card = {"name": "A simulated device", "major": 8, "minor": 6}
    patch.setattr(torch.cuda, "get_device_properties", lambda *_: SimpleNamespace(total_memory=DEVICE.memory, **card))
