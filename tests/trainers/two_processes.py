"""Runs under `accelerate launch`, and saves what the tests compare with one process."""

import sys
from pathlib import Path

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from aura_qa.cli.main import main
from aura_qa.models.sites import blocks
from tests.trainers.replaying import replay_on_a_cpu
from tests.trainers.setups import split_update, tiny_trainer, training_rows, unbroken_and_resumed


def sharded_gradients(folder):
    trainer = tiny_trainer(folder, per_device_train_batch_size=4, max_batch_tokens=10**6)
    mesh = init_device_mesh("cpu", (2,))
    for module in (*blocks(trainer.model), trainer.model):
        fully_shard(module, mesh=mesh)
    batches = iter(trainer.get_train_dataloader())
    [batch], counts = trainer.get_batch_samples(batches, 1, trainer.args.device)
    trainer.compute_loss(trainer.model, batch, num_items_in_batch=counts).backward()
    named = trainer.model.named_parameters()
    return {name: weight.grad.full_tensor() for name, weight in named if weight.requires_grad}


if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), sys.argv[2]
    evaluator = tiny_trainer(folder, per_device_eval_batch_size=2)
    prediction = evaluator.predict(training_rows(5))
    found = {
        "world_size": evaluator.args.world_size,
        "metrics": prediction.metrics,
        "evaluated": len(prediction.label_ids),
        "uneven": split_update(folder, 3, 2),
        "sharded": sharded_gradients(folder),
        "resume": unbroken_and_resumed(folder / "resume"),
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        replay_on_a_cpu(monkeypatch)
        found["replayed"] = split_update(folder, 3, 2, max_batch_tokens=4096, cuda_graphs=True)
    for weight in (0.0, 30.0):
        for questions, accumulation in ((4, 1), (2, 2), (1, 4)):
            found[weight, questions] = split_update(
                folder, questions, accumulation, pair_weight=weight
            )
    if evaluator.is_world_process_zero():
        torch.save(found, folder / "found.pt")
    flags = f"--model {model} --out {folder / 'run'} --max-steps 2 --test-limit 10 --limit 100"
    main(["train", "sample", *flags.split(), "--use-cpu"])
