"""The names of a build's sets, such as `rs` and `gpt-4-cam`."""

import re

from aura_qa.core.names import public_name

RS = "rs"
KINDS = {
    RS: "a random sample, unchanged",
    "ca": "rows that lack context, unchanged",
    "cam": "CA with context added",
    "rsm": "RS with context added to every row",
    "mm": "RS with context added only where it is lacking",
    "cam-alone": "control: CAM's added text without the original",
    "cam-blind": "control: CA with context written without the labels",
}


def llm_slug(model: str) -> str:
    """`openai:gpt-4` gives `gpt-4`, and `Qwen/Qwen3-8B` gives `qwen3-8b`."""
    return re.sub(r"[^a-z0-9.]+", "-", public_name(model).split("/")[-1].lower()).strip("-.")


def split_config(name: str) -> tuple[str | None, str]:
    """The LLM and the kind in a config's name. `rs`, and names that are not ours, have no LLM."""
    kind = next((kind for kind in KINDS if kind != RS and name.endswith(f"-{kind}")), None)
    return (name.removesuffix(f"-{kind}"), kind) if kind else (None, name)
