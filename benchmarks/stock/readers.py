"""Training a reader with the stock Trainer or TRL's, and the literal pair loss."""

import torch
from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, Trainer, TrainingArguments

from aura_qa.models.sites import blocks, recording
from aura_qa.trainers.alignment import align
from tests.twins import literal_pair_loss


def epoch_batches(ours):
    """The examples of each batch that our trainer would take in its first epoch."""
    return [
        [ours.questions[draw.question].variants[tone] for draw in draws for tone in draw.tones]
        for draws in ours.get_train_dataloader().batch_sampler
    ]


def peer_trainer(ours, batches, settings, trl_settings):
    """TRL's trainer or, without settings for it, the stock one on padded batches."""
    if trl_settings:
        from trl import SFTConfig, SFTTrainer
    subspace, padding_free = ours.subspace, trl_settings and trl_settings["padding_free"]
    basis, mean = (x.to(ours.args.device) for x in (subspace.basis, subspace.mean))

    class LiteralTrainer(SFTTrainer if trl_settings else Trainer):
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
            sides, parts = [torch.cat(side) for side in zip(*pairs, strict=True)], []
            # As in ours: a layer at a time on a CPU, and all at once on a GPU.
            step = 1 if basis.is_cpu else len(states)
            for layers in (slice(at, at + step) for at in range(0, len(states), step)):
                first, second = (
                    torch.stack([layer[side] for layer in states[layers]]).float() for side in sides
                )
                with torch.autocast(basis.device.type, enabled=False):
                    parts.append(literal_pair_loss(first, second, basis[layers], mean[layers]))
            per_token = torch.stack(parts).mean(0)
            per_pair = per_token.split([len(pair[0]) for pair in pairs])
            return loss + torch.stack([part.mean() for part in per_pair]).mean()

    shared = ("learning_rate", "weight_decay", "lr_scheduler_type", "warmup_steps")
    settings = settings | {name: getattr(ours.args, name) for name in shared}
    if trl_settings:
        config = SFTConfig(
            **settings, **trl_settings, max_length=None, activation_checkpointing=False
        )
    else:
        config = TrainingArguments(**settings)
    return LiteralTrainer(
        ours.model,
        config,
        data_collator=None if trl_settings else DataCollatorForSeq2Seq(ours.processing_class),
        train_dataset=Dataset.from_dict({"input_ids": [[1, 2]]}),
        processing_class=ours.processing_class,
    )
