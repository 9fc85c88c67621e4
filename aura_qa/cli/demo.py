from aura_qa.core.command_line import RunFlags
from aura_qa.data.qa import load_train_and_test
from aura_qa.data.sample import SAMPLE

# A short, brisk schedule, since the sample has only 72 training questions.
_SCHEDULE = {
    "learning_rate": 5e-4,
    "warmup_steps": 4,
    "logging_steps": 2,
    "eval_steps": 12,
    "validation_fraction": 0.1,
}


def command(
    *,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    steps: int = 36,
    run: RunFlags = RunFlags(),
) -> None:
    """Fit a subspace, train a small reader on the bundled sample, and test it before and after.

    Args:
        model: A Hub id, or the folder of a causal model.
        steps: How many updates to train for.
    """
    from aura_qa.studies.training import run_training

    folder = run_training(
        model,
        *load_train_and_test(SAMPLE),
        _SCHEDULE | {"max_steps": steps, "seed": run.seed},
        data_name=SAMPLE,
        out=run.out,
        limit=run.limit,
    )
    if folder:
        print(folder.summary())
