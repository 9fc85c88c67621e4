"""The card of a trained reader."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aura_qa.core.files import jsonable, read_json
from aura_qa.core.names import public_name
from aura_qa.hub_cards.cards import write_card
from aura_qa.hub_cards.credits import hub_ids
from aura_qa.hub_cards.model_index import model_index
from aura_qa.models.loading import Tokenizer
from aura_qa.reading.prompt import QAPrompt
from aura_qa.trainers.config import EmotionRegularizedConfig

_SHOWN = (
    *("arm", "pair_weight", "alpha", "beta", "alignment", "tones", "learning_rate"),
    *("lr_scheduler_type", "warmup_steps", "weight_decay", "max_batch_tokens", "seed"),
)


def write_reader_card(
    folder: Path,
    base: str,
    tokenizer: Tokenizer,
    args: EmotionRegularizedConfig,
    *,
    steps: int,
    sources: Sequence[str] = (),
    scores: Mapping[str, float] | None = None,
    **figures: Any,
) -> None:
    """`scores` are those on held-out rows of the first of `sources`."""
    adapter = folder / "adapter_config.json"
    settings = {name: getattr(args, name) for name in _SHOWN}
    settings |= {"rewriter": public_name(args.rewriter), "steps": steps}
    settings["lora_rank"] = read_json(adapter).get("r") if adapter.exists() else None
    name, prompt = public_name(base), QAPrompt(tokenizer, args.prompt)
    metadata = {
        "library_name": "peft" if adapter.exists() else "transformers",
        "pipeline_tag": "text-generation",
        "base_model": name if name == base and not Path(base).exists() else None,
        "datasets": hub_ids(sources),
        "model-index": scores and model_index(name, "question-answering", {sources[0]: scores}),
        "tags": ["question-answering"],
    }
    write_card(
        folder,
        "reader.md",
        metadata,
        settings=jsonable(settings),
        sources=sources,
        base=name,
        is_adapter=adapter.exists(),
        is_chat=bool(tokenizer.chat_template),
        prompt=prompt.text,
        **figures,
    )
