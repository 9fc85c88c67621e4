from dataclasses import asdict, field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

from cyclopts import Parameter

from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.files import read_text
from aura_qa.data.qa import load_train_and_test
from aura_qa.studies.training import run_training
from aura_qa.trainers.config import EmotionRegularizedConfig

# The run decides these itself, and no key may reach its record.
_NOT_FLAGS = ("output_dir", "seed", "prompt", "resume_from_checkpoint", "hub_", "push_to_hub")
_STOCK_FLAGS_IN_HELP = ("max_steps", "num_train_epochs", "gradient_accumulation_steps", "bf16")


def _training_flags() -> type:
    """A flag for each field of the config. Those left unset keep the config's own default."""
    hints, flags = get_type_hints(EmotionRegularizedConfig), []
    for setting in fields(EmotionRegularizedConfig):
        if setting.init and not setting.name.startswith(_NOT_FLAGS):
            kinds = (hints[setting.name], *get_args(hints[setting.name]))
            kind = next((x for x in (list[str], list[int], float, int, bool) if x in kinds), str)
            shown = setting.name in (
                *EmotionRegularizedConfig.__annotations__,
                *_STOCK_FLAGS_IN_HELP,
            )
            default = "" if setting.default is None else f" Default: {setting.default}."
            described = Parameter(help=setting.metadata.get("help", "") + default, show=shown)
            many = (MANY,) if get_args(kind) else ()
            flags.append(
                (setting.name, Annotated[kind | None, described, *many], field(default=None))
            )
    made = make_dataclass("TrainingFlags", flags, frozen=True, kw_only=True)
    made.__module__ = __name__  # cyclopts does not look inside types of the standard library
    return Parameter(name="*")(made)


if TYPE_CHECKING:
    TrainingFlags = Any
else:
    TrainingFlags = _training_flags()
_NONE_GIVEN = TrainingFlags()


def command(
    data: str,
    *,
    model: str,
    subspace: str | None = None,
    prompt: Path | None = None,
    test_limit: int = 1000,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
    training: TrainingFlags = _NONE_GIVEN,
) -> None:
    """Train a LoRA reader with the pair loss, and score it before and after.

    Stock TrainingArguments fields are flags too, such as --report-to or --activation-checkpointing.

    Args:
        data: A file, folder, Hub id or known set: QA rows, or tone variants.
        model: A Hub id, or the folder of a causal model or adapter.
        subspace: A folder that `aura-qa subspace` wrote. By default, one is fitted.
        prompt: A text file with {context} and {question}, to replace the default prompt.
        test_limit: About how many held-out rows are scored.
    """
    options = {name: value for name, value in asdict(training).items() if value is not None}
    options |= {"seed": run.seed, "prompt": read_text(prompt) if prompt else None}
    folder = run_training(
        model,
        *load_train_and_test(data, **source.loader_keywords()),
        options,
        data_name=data,
        out=run.out,
        subspace=subspace,
        limit=run.limit,
        test_limit=test_limit,
    )
    if folder:
        print(folder.summary())
