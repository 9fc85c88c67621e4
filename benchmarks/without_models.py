"""The entry points that run no model, beside their peers. Scores and row counts must agree.

python -m benchmarks.without_models [--size large] [--only load_qa push]
"""

import os
import tempfile
import timeit
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter, run

from benchmarks import data_jobs, score_jobs
from benchmarks.measuring import in_fresh_process, peak_megabytes, show

# Each job's module, and its small and large size.
JOBS = {
    "load_qa": (data_jobs, 1000, 100_000),
    "load_labelled": (data_jobs, 1000, 100_000),
    "install": (data_jobs, 1000, 100_000),
    "push": (data_jobs, 1000, 100_000),
    "qa_accuracy": (score_jobs, 100, 10_000),
    "label_mapped_f1": (score_jobs, 1000, 100_000),
    "attention_metric": (score_jobs, 150, 1024),
    "pair_loss": (score_jobs, 100, 600),
    "survey": (score_jobs, 540, 54_000),
}
_REPEATS = 5


def measure(job, size, name=None):
    """A contender's result, its least seconds after a first call, and all contenders' names."""
    with (
        tempfile.TemporaryDirectory() as folder,
        getattr(JOBS[job][0], job)(size, Path(folder)) as contenders,
    ):
        function = contenders[name or "ours"]
        result = function()
        times = timeit.repeat(function, "gc.enable()", number=1, repeat=_REPEATS)
        return result, min(times), peak_megabytes(), list(contenders)


def main(
    *,
    size: Literal["small", "large"] = "small",
    only: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
):
    """Each contender has a process of its own, whose peak includes making the input."""
    os.environ |= {"HF_DATASETS_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # or `load_dataset` waits for a web request
    rows = []
    for job in only or JOBS:
        n = JOBS[job][1 if size == "small" else 2]
        ours, seconds, peak, names = in_fresh_process(measure, job, n)
        for name in names[1:]:
            theirs, their_seconds, their_peak, _ = in_fresh_process(measure, job, n, name)
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, err_msg=job)
            their_figures = (name, 1000 * their_seconds, their_peak, their_seconds / seconds)
            rows.append((job, n, 1000 * seconds, peak, *their_figures))
    header = ("Job", "Size", "ms", "Peak MB", "Peer", "Its ms", "Its MB", "Ratio")
    show("Without a model", header, rows)


if __name__ == "__main__":
    run(main)
