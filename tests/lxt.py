"""LXT, the reference code of AttnLRP, as an oracle. Its package imports models that no longer load."""

import importlib
import importlib.util
import sys
from types import ModuleType

import pytest
import torch


def patch_with_lxt(kind, monkeypatch):
    """Until the test ends, gradient × input of this architecture's own forward method is LXT's relevance."""
    if (spec := importlib.util.find_spec("lxt")) is None:
        pytest.skip("needs LXT: pip install --no-deps lxt")
    for name in ("lxt", "lxt.efficient", "lxt.efficient.models"):
        monkeypatch.setitem(sys.modules, name, package := ModuleType(name))
        package.__path__ = ["/".join([*spec.submodule_search_locations, *name.split(".")[1:]])]
    for target, patch in _patches(kind).items():
        for name in {"forward", "eager_attention_forward", "ALL_ATTENTION_FUNCTIONS"} & vars(target).keys():
            monkeypatch.setattr(target, name, getattr(target, name))
        registry = getattr(target, "ALL_ATTENTION_FUNCTIONS", None)
        assert patch(target)
        if registry is not None:  # LXT leaves a plain dict in its place, and eager attention is not in it
            target.ALL_ATTENTION_FUNCTIONS = registry


def _patches(kind):
    """LXT lists neither Mistral nor ModernBERT, so its rules are put in their layers here, as its manual describes."""
    if kind not in ("mistral", "modernbert"):
        return importlib.import_module(f"lxt.efficient.models.{kind}").attnLRP
    lxt, rules = map(importlib.import_module, ("lxt.efficient.patches", "lxt.efficient.rules"))
    own = importlib.import_module(f"transformers.models.{kind}.modeling_{kind}")

    def gated(self, states):
        inputs, gate = self.Wi(states).chunk(2, dim=-1)
        return self.Wo(rules.divide_gradient(rules.identity_rule_implicit(self.act, inputs) * gate, 2))

    def head(self, states):
        return self.norm(rules.identity_rule_implicit(self.act, self.dense(states)))

    methods = (
        {own.MistralMLP: lxt.gated_mlp_forward, own.MistralRMSNorm: lxt.rms_norm_forward}
        if kind == "mistral"
        else {own.ModernBertMLP: gated, own.ModernBertPredictionHead: head, torch.nn.LayerNorm: lxt.layer_norm_forward}
    )
    patches = {target: lambda target, new=new: lxt.patch_method(new, target) for target, new in methods.items()}
    return patches | {own: lxt.patch_attention}
