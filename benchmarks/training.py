"""Regularised training against stock PEFT and TRL, each with the literal pair loss added.

    python -m benchmarks.training tweetqa --split train

All contenders take the same batches from the same starting weights, so their losses must agree.
The peers get their tokens and alignments ready-made, outside the timing.
"""

import argparse
import tempfile
import time

import torch
from datasets import disable_progress_bars
from transformers import (
    PrinterCallback,
    TrainerCallback,
)

from aura_qa import EmotionRegularizedConfig, EmotionRegularizedTrainer, EmotionSubspace, load_qa
from aura_qa.data.groups import sample_groups
from aura_qa.models.sites import blocks
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.shapes import SMALL_MODEL, load_shape
from benchmarks.stock.readers import epoch_batches, peer_trainer

OURS = {
    "ours": {},
    "ours-without-onednn": {},
    "ours-graphs": {"cuda_graphs": True},
    "ours-compiled": {"cuda_graphs": True, "compile_blocks": "default"},
}
# cuDNN's attention is torch's default on recent GPUs, but compiles for each new length. So a peer
# runs without it, unless its name says otherwise; TRL then pads to a few lengths.
_LIGER = {"padding_free": True, "use_liger_kernel": True}
PEERS = {
    "peft": None,
    "peft-cudnn": None,
    "trl-padded": {"padding_free": False, "pad_to_multiple_of": None},
    "trl-padding-free": {"padding_free": True, "pad_to_multiple_of": None},
    "trl-liger": _LIGER | {"pad_to_multiple_of": None},
    "trl-liger-cudnn": _LIGER | {"pad_to_multiple_of": 128},
}
CONTENDERS = (*OURS, *PEERS)
_CPU_ONLY = {"ours-without-onednn"}
_GPU_ONLY = {"ours-graphs", "ours-compiled", "peft-cudnn", "trl-liger", "trl-liger-cudnn"}


class Clock(TrainerCallback):
    """Waits for a GPU only at the end of the warm-up and of the run."""

    def __init__(self, warm_up):
        self.warm_up, self.times = warm_up, [time.perf_counter()]

    def on_step_end(self, args, state, control, **_):
        if state.global_step in (self.warm_up, state.max_steps):
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            self.times.append(time.perf_counter())


def kept_losses(trainer):
    losses, step = [], trainer.training_step

    def keeping(*arguments):
        losses.append(step(*arguments))
        return losses[-1]

    trainer.training_step = keeping
    return losses


def fit_subspace(options, folder):
    EmotionSubspace.fit(
        *load_shape(options.model), load_qa("sample", split="train"), passages=2
    ).save_pretrained(folder)


def measure(name, options, folder):
    disable_progress_bars()
    if name == "ours-without-onednn":
        torch.backends.mkldnn.enabled = False
    settings = {
        "output_dir": folder,
        "max_steps": options.warm_up + options.steps,
        "eval_strategy": "no",
        "save_strategy": "no",
        "disable_tqdm": True,
        "logging_steps": 10,
        "logging_nan_inf_filter": False,
        "bf16": options.bf16,
        "use_cpu": not torch.cuda.is_available(),
    }
    model, tokenizer = load_shape(options.model)
    rows = load_qa(options.data, split=options.split)
    trainer = EmotionRegularizedTrainer(
        model,
        EmotionRegularizedConfig(**settings, **OURS.get(name, {})),
        subspace=folder,
        train_dataset=sample_groups(rows, max(20 * options.steps, 10 * settings["max_steps"])),
        processing_class=tokenizer,
    )
    batches = epoch_batches(trainer)[: settings["max_steps"]]
    if len(batches) < settings["max_steps"]:
        raise ValueError("One epoch has too few batches; give QA rows, or more of them.")
    # Forward and backward through frozen weights, without the embeddings and the output head.
    weights = sum(x.numel() for block in blocks(trainer.model) for x in block.parameters())
    timed = [one for batch in batches[options.warm_up :] for one in batch]
    if name in PEERS:
        torch.backends.cuda.enable_cudnn_sdp(name.endswith("cudnn"))
        trainer = peer_trainer(trainer, batches, settings, PEERS[name])
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(clock := Clock(options.warm_up))
    losses = kept_losses(trainer)
    trainer.train()
    start, warm, end = clock.times
    return {
        "speed": len(timed) / (end - warm),
        "step": 1000 * (end - warm) / options.steps,
        "tflops": 4 * weights * sum(map(len, timed)) / (end - warm) / 1e12,
        "warm_up": warm - start,
        "megabytes": peak_megabytes(),
        "losses": torch.stack(losses).cpu(),
    }


def main():
    on_gpu = torch.cuda.is_available()
    usual = [x for x in CONTENDERS if x not in (_CPU_ONLY if on_gpu else _GPU_ONLY)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--model", default=SMALL_MODEL, help="a name, or the shape 8b or 1b")
    parser.add_argument("--warm-up", type=int, default=3, help="steps before the timed ones")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument(
        "--bf16", action="store_true", default=on_gpu, help="mixed precision for every contender"
    )
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=usual)
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(fit_subspace, options, folder)
        for name in options.only:
            try:
                results[name] = in_fresh_process(measure, name, options, folder)
            except Exception as error:  # the others' figures are still wanted
                print(f"{name} failed: {error!r}", flush=True)
    best = max((x["speed"] for name, x in results.items() if name in PEERS), default=None)
    plain = results.get("peft") or next(iter(results.values()))
    show(
        f"Training on {options.data}, {options.steps} steps",
        (
            *("Contender", "Examples/s", "Times the best peer", "Step ms", "TFLOP/s"),
            *("Warm-up s", "Peak MB", "Largest loss gap"),
        ),
        [
            (
                *(name, x["speed"], best and x["speed"] / best, x["step"], x["tflops"]),
                *(
                    x["warm_up"],
                    x["megabytes"],
                    f"{(x['losses'] - plain['losses']).abs().max():.0e}",
                ),
            )
            for name, x in results.items()
        ],
    )


if __name__ == "__main__":
    main()
