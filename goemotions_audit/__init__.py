"""Find the labels that a text does not support, add context, and measure whether it helps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from goemotions_audit.checking import check_labels as check_labels
    from goemotions_audit.context import add_context as add_context
    from goemotions_audit.out_of_fold import OutOfFoldJudge as OutOfFoldJudge
    from goemotions_audit.transfer import evaluate_transfer as evaluate_transfer
    from goemotions_audit.variants import build_variants as build_variants

# Imported on first use, so that `goemotions-audit --help` does not wait for torch.
_MODULES = {
    "OutOfFoldJudge": "out_of_fold",
    "add_context": "context",
    "build_variants": "variants",
    "check_labels": "checking",
    "evaluate_transfer": "transfer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
