"""The `goemotions-audit` command."""

from collections.abc import Sequence

from aura_qa.core.command_line import run_program

COMMANDS = {
    "check": "rank rows by how poorly the text supports its labels",
    "build": "find the rows that lack context, and have an LLM add it",
    "transfer": "train on a build's sets and score them on other datasets",
    "survey": "export sheets for human raters, or score their answers",
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Find the labels that a text does not support, and add the missing context."
    run_program("goemotions-audit", description, "goemotions_audit.cli", COMMANDS, argv)
