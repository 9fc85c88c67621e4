"""The `aura-qa` command."""

from collections.abc import Sequence

from aura_qa.core.command_line import run_program

COMMANDS = {
    "demo": "train and test a small reader on the bundled sample",
    "rewrite": "write each passage again in nine tones",
    "subspace": "fit and validate a model's emotion subspace",
    "train": "train a reader that tone does not sway",
    "evaluate": "score a model's answers, overall and per emotion",
    "stress": "test whether tone changes a reader's answers",
    "study": "compare ways of training, over models, data and seeds",
    "geometry": "measure attention geometry, and relate it to accuracy and emotion",
    "classifier": "train the nine-emotion classifier",
    "label": "label any text with emotions",
    "build": "build AURA-QA from books",
    "survey": "have people check a build, and score their answers",
    "install": 'make load_dataset("aura-qa") work from any script',
    "push": "publish a folder or a metric to the Hub",
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Measure how a passage's tone changes a model's reading, and train it out."
    run_program("aura-qa", description, "aura_qa.cli", COMMANDS, argv)
