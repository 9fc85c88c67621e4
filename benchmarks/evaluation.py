"""`evaluate_qa` against batched `generate` on the same prompts.

    python -m benchmarks.evaluation squad --limit 200

The peer gets the prompts sorted by length, and its best of several batch sizes.
"""

import argparse
import time

import torch
from datasets import disable_progress_bars

from aura_qa import evaluate_qa, load_qa
from aura_qa.data.groups import sample_groups
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.shapes import SMALL_MODEL, load_shape
from benchmarks.stock.generating import stock_answers
from benchmarks.stock.settings import peer_batch


def measure(options, batch_size, onednn):
    disable_progress_bars()
    torch.backends.mkldnn.enabled = onednn
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would compile for each of the peer's lengths
    rows = sample_groups(load_qa(options.data, split=options.split), options.limit)
    model, tokenizer = load_shape(options.model)

    def answer(rows):
        if batch_size:
            return stock_answers(model, tokenizer, rows.to_dict(), batch_size)
        return evaluate_qa(model, rows, tokenizer=tokenizer).rows.to_dict()["prediction"]

    answer(rows.select([0]))
    start = time.perf_counter()
    answers = answer(rows)
    return len(rows) / (time.perf_counter() - start), peak_megabytes(), answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default=SMALL_MODEL, help="a name, or the shape 8b or 1b")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[*map(peer_batch, (8, 32))])
    options = parser.parse_args()
    contenders = {"ours": (None, True)}
    if not torch.cuda.is_available():
        contenders["ours without oneDNN"] = (None, False)
    contenders |= {f"generate, batch {size}": (size, True) for size in options.batch_sizes}
    results = {name: in_fresh_process(measure, options, *how) for name, how in contenders.items()}
    best, _, expected = max(result for name, result in results.items() if "generate" in name)
    show(
        f"Evaluation on {len(expected)} questions of {options.data}",
        ("Contender", "Questions/s", "Times the best peer", "Peak MB", "Same answers"),
        [
            (
                name,
                speed,
                speed / best,
                megabytes,
                sum(map(str.__eq__, answers, expected, strict=True)),
            )
            for name, (speed, megabytes, answers) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
