"""`attention_geometry` against eager attention with vectorised features, and a plain forward pass.

    python -m benchmarks.geometry --tokens 150 --rows 8 --take-turns
    python -m benchmarks.geometry --tokens 2048
    python -m benchmarks.geometry --tokens 8000 --contenders ours

Every contender tokenises the same rows and runs the model without its output head. The plain pass
uses sdpa and computes no features. Each but ours gets the best of `--batch-sizes`.
"""

import argparse
import gc
import math
import statistics
import threading
import time
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import psutil
import torch
from datasets import Dataset, disable_progress_bars
from torch.nn.functional import cosine_similarity

from aura_qa import attention_geometry, load_qa
from aura_qa.geometry import capture
from aura_qa.metrics.attention_features import FEATURES
from aura_qa.models.linear import fast_linear
from aura_qa.reading.prompt import QAPrompt
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.shapes import SMALL_MODEL, load_shape

OURS = ("ours", "unshared", "kernel")
CONTENDERS = {
    "ours": "attention_geometry",
    "unshared": "attention_geometry, no prefix sharing",
    "kernel": "attention_geometry, Triton kernel",
    "plain": "plain forward pass",
    "plain-onednn": "plain forward pass, fast_linear",
    "eager": "eager attention, then features",
    "eager-onednn": "eager attention, then features, fast_linear",
}


def entropy(weights):
    # Several times quicker on a CPU than torch.special.entr, which is not vectorised.
    return -(weights * weights.clamp(min=1e-30).log()).sum(-1)


def mean_over_pairs(products):
    first, second = torch.triu_indices(*products.shape[1:], offset=1, device=products.device)
    return products[:, first, second].mean(-1)


def eager_features(attentions, in_answer):
    """The usual way: a layer's whole `(batch, heads, tokens, tokens)` matrix at a time."""
    n = in_answer.shape[1]
    positions = torch.arange(n, dtype=torch.float32, device=in_answer.device)
    gaps = (positions[:, None] - positions).abs()
    is_far = (gaps > 16).float()
    layers, profiles = [], []
    for weights in attentions:
        weights = weights.float()
        received, top = weights.mean(2), weights.topk(2).values
        to = (weights @ in_answer[:, None, :, None])[..., 0]
        sent = (in_answer[:, None, None] @ weights)[:, :, 0] / in_answer.sum(-1)[:, None, None]
        ranked = received.sort(descending=True)
        stems = {
            "center_of_mass_distance": (weights @ positions - positions).abs().mean(-1),
            "tail_mass": weights.flatten(2) @ is_far.flatten() / n,
            "locality": weights.flatten(2) @ gaps.flatten() / n,
            "key_entropy": entropy(received),
            "row_entropy": entropy(weights).mean(-1),
            "top1_margin": (top[..., 0] - top[..., 1]).mean(-1),
            "gini": (n + 1 - 2 * ranked.values @ (positions + 1)) / n,
            "sink_mass": received[..., 0],
            "focus_to": to.mean(-1),
            "focus_to_entropy": entropy(to / to.sum(-1, keepdim=True)),
            "focus_from_entropy": entropy(sent),
            "focus_from_topk_mass": sent.topk(5).values.sum(-1),
        }
        heads = torch.stack(list(stems.values()))
        quartiles = heads.quantile(heads.new_tensor([0.25, 0.75]), dim=-1)
        summaries = torch.stack([heads.mean(-1), heads.std(-1, correction=0), *quartiles], dim=1)
        is_top = torch.zeros_like(received).scatter(-1, ranked.indices[..., :5], 1.0)
        unit = received / received.norm(dim=-1, keepdim=True)
        diversity = [mean_over_pairs(is_top @ is_top.mT) / 5, mean_over_pairs(unit @ unit.mT)]
        layers.append(torch.stack([*summaries.flatten(0, 1), *diversity]))
        profiles.append(received.mean(1))
    means, v = torch.stack(layers).mean(0), torch.stack(profiles)
    persistence = cosine_similarity(v[:-1], v[1:], dim=-1).mean(0)
    curvature = v.diff(n=2, dim=0).norm(dim=-1).mean(0)
    return torch.stack([*means[:-2], persistence, curvature, *means[-2:]], dim=1)


def rows_of_length(tokenizer, tokens, count):
    """Running text from the bundled sample, cut so that every prompt is `tokens` long."""
    words = " ".join(load_qa("sample", split="train")["context"]).split()
    prompt, rows = QAPrompt(tokenizer), []
    for start in range(0, count * 100, 100):
        text = " ".join(words[start : start + tokens])
        [whole] = prompt.encode([text], ["What happened?"])
        passage = whole.ids[whole.context.start : whole.context.stop - (len(whole.ids) - tokens)]
        context = tokenizer.decode(passage).strip()
        answer = " ".join(context.split()[10:13])
        rows.append({"context": context, "question": "What happened?", "answers": [answer]})
    return Dataset.from_list(rows)


@torch.no_grad()
def stock_pass(model, tokenizer, rows, batch_size, with_features):
    """Rows are equally long, so the peers need no padding and no masks."""
    rows = rows.to_dict()
    encoded = QAPrompt(tokenizer).encode(rows["context"], rows["question"], rows["answers"])
    ids = torch.as_tensor(np.stack([item.ids for item in encoded]), device=model.device).long()
    in_answer = torch.zeros(ids.shape, device=model.device)
    for row, item in zip(in_answer, encoded, strict=True):
        row[list(item.answer or ())] = 1
    found = []
    for batch, answers in zip(ids.split(batch_size), in_answer.split(batch_size), strict=True):
        output = model.base_model(batch, use_cache=False, output_attentions=with_features)
        if with_features:
            found.append(eager_features(output.attentions, answers))
        del output
    if ids.is_cuda:
        torch.cuda.synchronize()
    return torch.cat(found).cpu().numpy() if with_features else None


@contextmanager
def sampling_memory(samples):
    """Loading a model can peak higher than running it, so the process's own peak will not do."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        samples.append(peak_megabytes())
        yield
        samples.append(peak_megabytes())
        return
    process, done = psutil.Process(), threading.Event()

    def sample():
        while not done.wait(0.01):
            samples.append(process.memory_info().rss / 2**20)

    samples.append(process.memory_info().rss / 2**20)
    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def contend(name, model, tokenizer, rows, batch_size):
    if name in OURS:
        unshared = patch.object(capture, "supports_trees", return_value=False)
        with unshared if name == "unshared" else nullcontext():
            found = attention_geometry(model, rows, tokenizer=tokenizer, kernel=name == "kernel")
        return found.to_pandas()[list(FEATURES)].to_numpy()
    is_eager = name.startswith("eager")
    model.set_attn_implementation("eager" if is_eager else "sdpa")
    with fast_linear(model) if name.endswith("onednn") else nullcontext():
        return stock_pass(model, tokenizer, rows, batch_size, is_eager)


def measure(options, names):
    """Per contender: its median seconds, its features, and the process's extra and peak memory."""
    disable_progress_bars()
    model, tokenizer = load_shape(options.model)
    rows = rows_of_length(tokenizer, options.tokens, options.rows)
    warm_up = rows_of_length(tokenizer, 150, 1)
    for name in names:
        contend(name, model, tokenizer, warm_up, 1)
    gc.collect()
    sizes = sorted({min(size, len(rows)) for size in options.batch_sizes})
    seconds = {(name, size): [] for name in names for size in ([None] if name in OURS else sizes)}
    features, memory = {}, []
    with sampling_memory(memory):
        for name, size in [*seconds] * options.repeats:
            start = time.perf_counter()
            try:
                features[name] = contend(name, model, tokenizer, rows, size)
                seconds[name, size].append(time.perf_counter() - start)
            except torch.OutOfMemoryError:
                seconds[name, size].append(math.inf)
    used = (round(max(memory) - memory[0]), peak_megabytes()) if len(names) == 1 else (None, None)
    return {
        name: (
            min(statistics.median(times) for key, times in seconds.items() if key[0] == name),
            *used,
            features.get(name),
        )
        for name in names
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--tokens", type=int, default=150)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[4, 12])
    elsewhere = "onednn" if torch.cuda.is_available() else "kernel"
    usual = [name for name in CONTENDERS if not name.endswith(elsewhere)]
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=usual)
    parser.add_argument(
        "--take-turns", action="store_true", help="one process: steadier times, no memory figures"
    )
    options = parser.parse_args()
    names = dict.fromkeys(["ours", *options.contenders])
    if options.take_turns:
        results = measure(options, names)
    else:
        results = {name: in_fresh_process(measure, options, [name])[name] for name in names}
    our_seconds, *_, ours = results["ours"]
    table = []
    for name, (seconds, extra, peak, features) in results.items():
        gap = None if features is None else f"{(abs(features - ours) / (1 + abs(ours))).max():.0e}"
        table.append((CONTENDERS[name], seconds, seconds / our_seconds, extra, peak, gap))
    show(
        f"{options.rows} rows of {options.tokens:,} tokens, {torch.get_num_threads()} threads",
        ("Contender", "Seconds", "Times ours", "Extra MB", "Peak MB", "Largest feature gap"),
        table,
    )


if __name__ == "__main__":
    main()
