"""Distil a query-only risk model into a transparent surrogate, and explain black boxes by proxy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name loads its module on first use, which keeps `import aid_nb` instant.
_MODULES = {
    "Endpoint": "blackbox.endpoint",
    "Anchors": "proxies.anchors",
    "KernelShap": "proxies.kernel_shap",
    "DarkSight": "proxies.darksight",
    "KnowledgeDistillation": "proxies.knowledge_distillation",
    "L2X": "proxies.l2x",
    "Lime": "proxies.lime",
    "Superpixels": "proxies.perturbation",
    "Sequences": "proxies.tables",
    "Words": "proxies.perturbation",
    "submodular_pick": "proxies.pick",
    "Explanation": "core.explanation",
    "Ledger": "blackbox.ledger",
    "Surrogate": "distillation.estimator",
    "distill": "distillation.loop",
    "ask": "distillation.exchange",
    "tell": "distillation.exchange",
    "withdraw": "distillation.exchange",
    "size_curve": "distillation.sizes",
    "load": "distillation.estimator",
    "customize": "adapting.customization",
    "changes": "adapting.customization",
    "ladder": "adapting.customization",
    "subtype": "subtyping",
    "load_subtypes": "subtypes.rule",
    "plot_bars": "plots.explanations",
    "audit": "auditing.audits",
    "plot_calibration": "plots.performance",
    "plot_fidelity": "plots.performance",
    "plot_effect": "plots.effects",
    "plot_pair": "plots.effects",
    "plot_rationale": "plots.effects",
    "plot_waterfall": "plots.explanations",
    "report": "reporting.page",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
