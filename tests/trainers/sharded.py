"""Runs under `accelerate launch` with the FSDP recipe, which accelerate applies only to GPUs."""

import sys
from pathlib import Path

import torch
from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState

from tests.tiny_models import tiny_model
from tests.trainers.setups import KEEP_EVERY_STEP, tiny_trainer, training_rows


def saved_run(folder, questions, resume_from=None, **settings):
    """Train, validate and checkpoint a model with tied embeddings, and save the best one."""
    trainer = tiny_trainer(
        folder,
        model=tiny_model(tie_word_embeddings=True),
        stock={"eval_dataset": training_rows(3)},
        per_device_train_batch_size=questions,
        max_batch_tokens=10**6,
        max_steps=3,
        max_grad_norm=1.0,
        **KEEP_EVERY_STEP,
        **settings,
    )
    trainer.evaluate()
    trainer.train(resume_from_checkpoint=resume_from)
    trainer.save_model()
    return trainer


def _shard_on_cpus():
    start = AcceleratorState.__init__

    def start_sharded(state, *arguments, **options):
        start(state, *arguments, **options)
        if plugin := options.get("fsdp_plugin"):
            state.fsdp_plugin, state.distributed_type = plugin, DistributedType.FSDP
            PartialState._shared_state["distributed_type"] = DistributedType.FSDP

    AcceleratorState.__init__ = start_sharded


if __name__ == "__main__":
    _shard_on_cpus()
    for rank in (0, 2):
        folder = Path(sys.argv[1]) / str(rank)
        trainer = saved_run(folder / "unbroken", 2, lora_rank=rank)
        assert isinstance(trainer.model, torch.distributed.fsdp.FSDPModule)
        assert trainer.state.best_global_step > 1  # or resuming from 1 would show nothing
        saved_run(folder / "resumed", 2, f"{folder}/unbroken/checkpoint-1", lora_rank=rank)
