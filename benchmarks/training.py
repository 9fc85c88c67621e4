"""Regularised training against TRL's SFTTrainer with the literal pair loss added.

    python -m benchmarks.training tweetqa --split train

All contenders take the same batches from the same starting weights, so their losses must agree.
The peer gets its tokens and alignments ready-made, outside the timing.
"""

import argparse
import tempfile
import time

import torch
from datasets import Dataset, disable_progress_bars
from transformers import PrinterCallback, TrainerCallback

from aura_qa import EmotionRegularizedConfig, EmotionRegularizedTrainer, EmotionSubspace, load_qa
from aura_qa.data.groups import sample_groups
from aura_qa.models.loading import load_model
from aura_qa.models.sites import blocks, recording
from aura_qa.trainers.alignment import align
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from tests.twins import literal_pair_loss

WARM_UP = 2
CONTENDERS = ("ours", "ours-without-onednn", "trl-padded", "trl-padding-free")


class Clock(TrainerCallback):
    def __init__(self):
        self.times = []

    def on_step_end(self, args, state, control, **_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())


def peer_trainer(ours, batches, settings, padding_free):
    from trl import SFTConfig, SFTTrainer

    subspace = ours.subspace

    class LiteralTrainer(SFTTrainer):
        def get_train_dataloader(self):
            return [self.collate(batch) for batch in batches]

        def collate(self, examples):
            rows = [
                {
                    "input_ids": [*one.prompt.ids.tolist(), *one.reply],
                    "labels": [-100] * len(one.prompt.ids) + one.reply,
                }
                for one in examples
            ]
            inputs = self.data_collator(rows)
            widths = [
                len(one) if padding_free else inputs["input_ids"].shape[1] for one in examples
            ]
            starts = [
                sum(widths[:row]) + one.prompt.context.start for row, one in enumerate(examples)
            ]
            contexts = [one.prompt.ids[one.prompt.context].tolist() for one in examples]
            inputs["pairs"] = []
            for row in range(0, len(examples), 2):
                match = align(contexts[row], contexts[row + 1], "matched", 0.0)
                places = (starts[row] + match.first, starts[row + 1] + match.second)
                inputs["pairs"].append(list(map(torch.as_tensor, places)))
            return inputs

        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            pairs = inputs.pop("pairs")
            with recording(blocks(self.model)) as states:
                loss = super().compute_loss(model, inputs, num_items_in_batch=num_items_in_batch)
            first, second = (
                torch.stack([layer[torch.cat(side)] for layer in states]).float()
                for side in zip(*pairs, strict=True)
            )
            with torch.autocast(first.device.type, enabled=False):
                per_token = literal_pair_loss(
                    first, second, subspace.basis.to(first), subspace.mean.to(first)
                )
            per_pair = per_token.split([len(pair[0]) for pair in pairs])
            return loss + torch.stack([part.mean() for part in per_pair]).mean()

    shared = ("learning_rate", "weight_decay", "lr_scheduler_type", "warmup_steps")
    config = SFTConfig(
        **settings,
        **{name: getattr(ours.args, name) for name in shared},
        padding_free=padding_free,
        max_length=None,
        activation_checkpointing=False,
    )
    return LiteralTrainer(
        ours.model,
        config,
        train_dataset=Dataset.from_dict({"input_ids": [[1, 2]]}),
        processing_class=ours.processing_class,
    )


def fit_subspace(options, folder):
    EmotionSubspace.fit(
        options.model, None, load_qa("sample", split="train"), passages=2
    ).save_pretrained(folder)


def measure(name, options, folder):
    disable_progress_bars()
    if name == "ours-without-onednn":
        torch.backends.mkldnn.enabled = False
    settings = {
        "output_dir": folder,
        "max_steps": WARM_UP + options.steps,
        "eval_strategy": "no",
        "save_strategy": "no",
        "disable_tqdm": True,
        "bf16": options.bf16,
        "use_cpu": not torch.cuda.is_available(),
    }
    model, tokenizer = load_model(options.model)
    trainer = EmotionRegularizedTrainer(
        model,
        EmotionRegularizedConfig(**settings),
        subspace=folder,
        train_dataset=sample_groups(load_qa(options.data, split=options.split), 20 * options.steps),
        processing_class=tokenizer,
    )
    batches = [
        [trainer.questions[draw.question].variants[tone] for draw in draws for tone in draw.tones]
        for draws in trainer.get_train_dataloader().batch_sampler
    ][: settings["max_steps"]]
    if name.startswith("trl"):
        trainer = peer_trainer(trainer, batches, settings, name == "trl-padding-free")
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(clock := Clock())
    loss = trainer.train().training_loss
    seconds = clock.times[-1] - clock.times[WARM_UP - 1]
    return sum(map(len, batches[WARM_UP:])) / seconds, peak_megabytes(), loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--bf16", action="store_true", help="mixed precision for every contender")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(fit_subspace, options, folder)
        results = {name: in_fresh_process(measure, name, options, folder) for name in options.only}
    peers = [speed for name, (speed, _, _) in results.items() if name.startswith("trl")]
    show(
        f"Training on {options.data}, {options.steps} steps",
        ("Contender", "Examples/s", "Times the best peer", "Peak MB", "Mean loss"),
        [
            (name, speed, speed / max(peers) if peers else None, megabytes, f"{loss:.5f}")
            for name, (speed, megabytes, loss) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
