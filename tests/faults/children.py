"""Commands in real processes that are killed, interrupted, or short of disk, memory or time."""

import multiprocessing
import os
import resource
import signal
import sys
from importlib import import_module
from itertools import count
from pathlib import Path

# Children are forked from one process that has imported everything, which saves seconds each.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "tests.faults.children",
        *(f"aura_qa.cli.{name}" for name in ("build", "train", "stress", "subspace", "label")),
        *("aura_qa.geometry.study", "aura_qa.geometry.report", "goemotions_audit.cli.transfer"),
        *("transformers.models.llama.modeling_llama", "transformers.models.bert.modeling_bert"),
        *("matplotlib.backends.backend_agg", "openai"),
    ]
)


def run_child(line, folder, fault=None, *arguments):
    """Run a command line in `folder` after `fault(*arguments)`. Gives its exit code and stderr."""
    errors, sender = _FORKS.Pipe(duplex=False)
    child = _FORKS.Process(
        target=_child, args=(line, folder, dict(os.environ), sender, fault, arguments)
    )
    child.start()
    sender.close()
    with os.fdopen(os.dup(errors.fileno()), errors="replace") as stream:
        said = stream.read()
    child.join()
    return child.exitcode, said


def signal_at_write(number, sent):
    """Just before the file with this number, counted from 0, is moved into place."""
    writes = count()

    def watch(event, _):
        if event == "os.rename" and next(writes) == number:
            signal.raise_signal(sent)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)


def disk_full_at(size):
    """Every library's writes then fail part-way, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def capped(megabytes, seconds):
    """Beyond what the process already holds."""
    pages = int(Path("/proc/self/statm").read_text().split()[5])
    most = pages * resource.getpagesize() + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def _child(line, folder, environment, sender, fault, arguments):
    os.dup2(sender.fileno(), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.chdir(folder)
    os.environ.update(environment, AURA_QA_CACHE=str(folder / "cache"))
    import_module("torch").set_num_threads(1)
    program, *tokens = line.split()
    main = import_module(f"{program.replace('-', '_')}.cli.main").main
    if fault:
        fault(*arguments)
    main(tokens)
