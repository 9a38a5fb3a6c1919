"""Adapters, such as a LoRA, through peft."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from raysweep.errors import InputError

ADAPTER_FILE = "adapter_config.json"


def base_name(folder: Path, origin: str) -> str | None:
    """The model that an adapter in this folder was trained on, if its weights are not beside it."""
    if not (folder / ADAPTER_FILE).is_file():
        return None
    if find_spec("peft") is None:
        raise InputError(f"{origin}: this is an adapter, which needs peft. Run `pip install peft`.")
    if any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin")):
        return None
    try:
        return str(json.loads((folder / ADAPTER_FILE).read_bytes())["base_model_name_or_path"] or "") or "."
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{origin}: its {ADAPTER_FILE} is damaged, or names no base model.") from None


def saved_shapes(folder: Path) -> dict[str, torch.Size]:
    """Of the adapter's weights, by their names in the base model."""
    from peft import load_peft_weights

    weights = load_peft_weights(str(folder), device="cpu")
    return {name.removeprefix("base_model.model."): values.shape for name, values in weights.items()}


def adapted(model: Any, folder: Path) -> Any:
    """With the adapter's layers in their places, and not merged, as peft runs it."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise ValueError("its adapter works outside the layers. Give raysweep.check a function that calls it")
    return PeftModel.from_pretrained(model, str(folder), config=config, torch_device="cpu").get_base_model()


@torch.no_grad()
def merge(twin: Any) -> Any:
    """Fold a twin's active adapters into plain layers. The weights that it shares stay as they were."""
    if not any(type(module).__module__.startswith("peft") for module in twin.modules()):
        return twin
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import ModulesToSaveWrapper, TrainableTokensWrapper

    twin = twin.get_base_model() if hasattr(twin, "get_base_model") else twin
    for name, layer in reversed(list(twin.named_modules())):
        if isinstance(layer, BaseTunerLayer):
            plain = layer.get_base_layer()
            for key, weights in list(plain.named_parameters(recurse=False)):
                setattr(plain, key, torch.nn.Parameter(weights.clone(), requires_grad=False))
            if not (layer.merged or layer.disable_adapters):
                layer.merge()
            twin.set_submodule(name, plain)
        elif isinstance(layer, ModulesToSaveWrapper):
            active = [] if layer.disable_adapters else layer.active_adapters
            twin.set_submodule(name, layer.modules_to_save[active[0]] if active else layer.original_module)
        elif isinstance(layer, TrainableTokensWrapper):
            twin.set_submodule(name, layer.token_adapter)
    if getattr(twin, "_hf_peft_config_loaded", False):
        # Saving would otherwise name the weights as the adapter's file did.
        twin._hf_peft_config_loaded, twin._weight_conversions = False, None
    vars(twin).pop("peft_config", None)
    return twin
