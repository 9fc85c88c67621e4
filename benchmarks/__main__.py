"""Every benchmark in turn: Python entry points beside their peers, then whole commands.

python -m benchmarks BOOKS CLASSIFIER [--size large] [--only training stress]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, run

from benchmarks.measuring import megabytes, show

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A module's arguments, with {n} at the small and at the large size.
BESIDE_PEERS = {
    "training": ("tweetqa --split train --steps {n}", 5, 20),
    "evaluation": ("squad --limit {n}", 30, 300),
    "geometry": ("--tokens {n}", 150, 2048),
    "labelling": ("speed {books} {classifier} --sentences {n}", 1000, 10_000),
    "classifier": ("--rows {n}", 100, 1000),
    "judging": ("speed --rows {n}", 100, 1000),
    "label_check": ("--data goemotions --noise frequency --limit {n}", 1000, 10_000),
    "llm_client": ("--calls {n}", 640, 6400),
    "without_models": ("--size {n}", "small", "large"),
}
_TWEETS = f"tweetqa --model {MODEL} --limit {{n}}"
# Later ones read what earlier ones wrote.
COMMANDS = {
    "rewrite": ("aura_qa rewrite squad --split test --limit {n}", 100, 10_000),
    "rewrite-llm": (f"aura_qa rewrite {_TWEETS.replace('model', 'rewriter')} --split test", 1, 10),
    "evaluate": (f"aura_qa evaluate {_TWEETS}", 20, 500),
    "stress": (f"aura_qa stress {_TWEETS}", 5, 50),
    "subspace": (f"aura_qa subspace {_TWEETS} --split train", 12, 128),
    "train": (f"aura_qa train {_TWEETS} --num-train-epochs 1 --test-limit {{n}}", 10, 100),
    "attention": (f"aura_qa geometry {_TWEETS} --variants 0", 20, 300),
    "train-classifier": ("aura_qa classifier train --limit {n}", 300, 3000),
    "label": (
        "aura_qa label squad --split test --classifier {classifier} --limit {n}",
        100,
        10_000,
    ),
    "build": ("aura_qa build {books} --classifier {classifier} --max-books 2 --limit {n}", 3, 18),
    "check": ("goemotions_audit check goemotions --split train --limit {n}", 1000, 10_000),
    "audit": (f"goemotions_audit build goemotions --llm {MODEL} --size {{n}}", 10, 100),
    "transfer": ("goemotions_audit transfer {work}/audit --sets rs --limit {n}", 10, 100),
}


def time_command(line):
    """Seconds and peak megabytes, start-up included, with an empty reply cache."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", *line],
            env=os.environ | {"AURA_QA_CACHE": cache},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{' '.join(line)} failed.")
        return time.perf_counter() - start, megabytes(usage)


def compare(line, out):
    seconds, peak = time_command([*line, "--out", out])
    theirs, their_peak = time_command(["benchmarks.stock", *line[1:]])
    return seconds, peak, theirs, their_peak, theirs / seconds


def main(
    books: Path,
    classifier: str,
    *,
    size: Literal["small", "large"] = "small",
    only: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
):
    """`books` is a folder of text files, and `classifier` a folder from `classifier train`."""
    with tempfile.TemporaryDirectory() as work:

        def chosen(table):
            for name, (line, small, large) in table.items():
                if name in (only or table):
                    n = small if size == "small" else large
                    values = {"n": n, "books": books, "classifier": classifier, "work": work}
                    yield name, n, [word.format(**values) for word in line.split()]

        for name, _, line in chosen(BESIDE_PEERS):
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *line], check=True)
        for name, n, line in chosen(COMMANDS):
            header = ("Rows", "Seconds", "Peak MB", "A script's", "Its MB", "Ratio")
            show(name, header, [(n, *compare(line, f"{work}/{name}"))])


if __name__ == "__main__":
    run(main)
