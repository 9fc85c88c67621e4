"""What the benchmarks share: a fresh process for each contender, and its peak memory."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from aura_qa.core.report import Table


def in_fresh_process(function, *arguments):
    """Call `function` where no other contender's caches or memory peak can touch it."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    """The most that this process has held of its GPU's memory or, without one, of the host's."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        return round(torch.cuda.max_memory_reserved() / 2**20)
    return megabytes(resource.getrusage(resource.RUSAGE_SELF))


def megabytes(usage):
    return round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def show(title, header, rows):
    print(Table(title, header, rows).as_text(), end="\n\n", flush=True)
