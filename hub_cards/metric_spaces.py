"""A bundled metric as a Space that `evaluate.load("user/name")` loads."""

from importlib.resources import files
from pathlib import Path

from aura_qa.core.files import write_text
from aura_qa.core.report import Report, Table
from aura_qa.hub_cards.cards import write_card
from aura_qa.metrics.loading import load_metric


def write_metric_space(folder: Path, metric: str, space_name: str) -> None:
    # evaluate looks for a file that is named after the Space.
    script = files("aura_qa.metrics") / metric / f"{metric}.py"
    write_text(folder / f"{space_name}.py", script.read_text(encoding="utf-8"))
    info = load_metric(metric).info
    usage = Table("Inputs and outputs", ("",), [(info.inputs_description.strip(),)])
    write_text(folder / "index.html", Report(metric, [info.description], [usage]).as_html())
    metadata = {"title": metric, "sdk": "static", "license": "apache-2.0"}
    write_card(
        folder,
        "metric.md",
        metadata | {"tags": ["evaluate", "metric"]},
        metric=metric,
        description=info.description,
    )
