"""A tiny trainer, shared by the tests and by the script that runs under `accelerate launch`."""

from functools import cache

from peft import LoraConfig
from transformers import TrainerCallback

from aura_qa import EmotionRegularizedConfig, EmotionRegularizedTrainer, load_qa
from tests.tiny_models import tiny_model, tiny_tokenizer

KEEP_EVERY_STEP = {
    "eval_strategy": "steps",
    "eval_steps": 1,
    "save_strategy": "steps",
    "save_total_limit": None,
}


@cache
def training_rows(count):
    """Plain QA rows, one from each of `count` passages."""
    rows = load_qa("sample", split="train")
    return rows.select(range(0, 20 * count, 20)).remove_columns("tone")


def tiny_trainer(folder, *, model=None, rows=None, stock=None, **settings):
    defaults = {
        "eval_strategy": "no",
        "save_strategy": "no",
        "max_steps": 1,
        "warmup_steps": 0,
        "max_grad_norm": 0.0,
        "subspace_passages": 4,
        "use_cpu": True,
        "disable_tqdm": True,
    }
    # Random updates from the start, so that every factor has a gradient at the first step.
    lora = LoraConfig(
        r=2, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM"
    )
    return EmotionRegularizedTrainer(
        model or tiny_model(),
        EmotionRegularizedConfig(str(folder), **defaults | settings),
        train_dataset=training_rows(8) if rows is None else rows,
        processing_class=tiny_tokenizer(),
        **{"peft_config": None if "lora_rank" in settings else lora} | (stock or {}),
    )


def weights(trainer):
    named = trainer.model.named_parameters()
    return {name: weight.detach().clone() for name, weight in named if weight.requires_grad}


def first_gradients(trainer):
    """The gradients of the first update, as the optimiser sees them."""
    found = {}

    class Keep(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **_):
            for name, weight in model.named_parameters():
                if weight.requires_grad:
                    found.setdefault(name, weight.grad.clone())

    trainer.add_callback(Keep())
    trainer.train()
    return found


def split_update(folder, questions, accumulation, **settings):
    """The first gradients when a batch holds `questions`."""
    return first_gradients(
        tiny_trainer(
            folder,
            per_device_train_batch_size=questions,
            gradient_accumulation_steps=accumulation,
            **{"max_batch_tokens": 10**6} | settings,
        )
    )


def unbroken_and_resumed(folder, **settings):
    """Final weights of a run with dropout, and of the same run resumed inside epoch 2."""

    def trainer():
        return tiny_trainer(
            folder,
            model=tiny_model("gpt2", resid_pdrop=0.1),
            max_steps=-1,
            num_train_epochs=3,
            max_batch_tokens=900,
            **KEEP_EVERY_STEP,
            load_best_model_at_end=False,
            rows=training_rows(11),
            **settings,
        )

    unbroken, resumed = trainer(), trainer()
    unbroken.train()
    an_epoch = unbroken.state.global_step // 3
    assert an_epoch >= 2
    resumed.train(resume_from_checkpoint=f"{folder}/checkpoint-{an_epoch + 1}")
    return weights(unbroken), weights(resumed)
