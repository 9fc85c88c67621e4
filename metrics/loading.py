"""`load_metric`: the bundled `evaluate` modules, with no network."""

from importlib import import_module
from typing import TYPE_CHECKING

from aura_qa.core.errors import require_choice

if TYPE_CHECKING:
    import evaluate

METRICS = {
    "attention_geometry": "AttentionGeometry",
    "label_mapped_f1": "LabelMappedF1",
    "qa_accuracy": "QaAccuracy",
}


def load_metric(name: str) -> evaluate.Metric:
    require_choice("The metric", name, METRICS)
    module = import_module(f"aura_qa.metrics.{name}.{name}")
    # In memory, because instances that share a cache file wait on each other's lock.
    return getattr(module, METRICS[name])(keep_in_memory=True)
