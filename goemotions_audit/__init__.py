"""Find the labels that a text does not support, add context, and measure whether it helps."""

from typing import TYPE_CHECKING, Any

from aura_qa.core.lazy import public_attribute

if TYPE_CHECKING:
    from goemotions_audit.checking import check_labels as check_labels
    from goemotions_audit.context import add_context as add_context
    from goemotions_audit.out_of_fold import OutOfFoldJudge as OutOfFoldJudge
    from goemotions_audit.transfer import evaluate_transfer as evaluate_transfer
    from goemotions_audit.variants import build_variants as build_variants

_MODULES = {
    "OutOfFoldJudge": "out_of_fold",
    "add_context": "context",
    "build_variants": "variants",
    "check_labels": "checking",
    "evaluate_transfer": "transfer",
}


def __getattr__(name: str) -> Any:
    return public_attribute(__name__, _MODULES, name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
