"""Reading, installing and pushing data, each beside the stock calls for it.

A job takes a row count and a scratch folder, and gives each contender as a function.
"""

import os
import tempfile
from contextlib import contextmanager
from itertools import count, cycle, islice

import pandas as pd
import pyarrow as pa

# Imported within each job, since `push` must first point the Hub's client at its own server.


def _repeated(rows, size):
    """Real rows, taken again under new ids where there are too few."""
    cycled = islice(cycle(rows.to_list()), size)
    return pd.DataFrame([row | {"id": str(number)} for number, row in enumerate(cycled)])


def _questions(size):
    from aura_qa import load_qa

    return _repeated(load_qa("tweetqa", split="train"), size).drop(columns="group")


def _uncached(*arguments, cache, **options):
    from datasets import load_dataset

    return load_dataset(*arguments, split="train", cache_dir=tempfile.mkdtemp(dir=cache), **options)


@contextmanager
def load_qa(size, folder):
    from datasets import Dataset
    from pyarrow.json import read_json

    import aura_qa

    file = f"{folder}/rows.jsonl"
    _questions(size).to_json(file, orient="records", lines=True)
    yield {
        "ours": lambda: len(aura_qa.load_qa(file)),
        "load_dataset": lambda: len(_uncached("json", data_files=file, cache=folder)),
        "pyarrow": lambda: len(Dataset(read_json(file), fingerprint="rows")),
    }


@contextmanager
def load_labelled(size, folder):
    from datasets import Dataset

    import aura_qa

    file = f"{folder}/rows.csv"
    rows = _repeated(aura_qa.load_labelled("goemotions", split="train"), size)
    rows.assign(labels=rows["labels"].str.join(",")).to_csv(file, index=False)

    def with_datasets():
        loaded = _uncached("csv", data_files=file, cache=folder)
        return loaded.map(lambda x: {"labels": [y.split(",") for y in x["labels"]]}, batched=True)

    def with_pandas():
        table = pd.read_csv(file, dtype=str)
        table["labels"] = table["labels"].str.split(",")
        return Dataset(pa.Table.from_pandas(table), fingerprint="rows")

    yield {
        "ours": lambda: len(aura_qa.load_labelled(file)),
        "load_dataset": lambda: len(with_datasets()),
        "pandas": lambda: len(with_pandas()),
    }


@contextmanager
def install(size, folder):
    import datasets

    from aura_qa import install_dataset

    file = f"{folder}/rows.parquet"
    _questions(size).to_parquet(file)
    datasets.config.HF_DATASETS_CACHE = folder / "cache"
    yield {
        "ours": lambda: install_dataset(file)["train"],
        "load_dataset": lambda: len(_uncached("parquet", data_files=file, cache=folder)),
    }


@contextmanager
def push(size, folder):
    from tests.hub.stand_in_hub import USER, serving_hub

    with serving_hub() as hub:
        os.environ |= hub.environment(folder)
        from datasets import Dataset
        from huggingface_hub import HfApi

        import aura_qa

        api, saved = HfApi(), folder / "variants"
        assert api.endpoint == hub.url
        names = (f"{USER}/rows-{number}" for number in count())
        aura_qa.rewrite(Dataset.from_pandas(_questions(size // 10))).save(saved)

        def upload(name):
            api.create_repo(name, repo_type="dataset", private=True)
            api.upload_folder(repo_id=name, repo_type="dataset", folder_path=saved)

        def files_sent(send):
            hub.blobs.clear()  # or a file that the server has seen would not be sent again
            send(name := next(names))
            return len(hub.repositories.pop(("dataset", name)).files)

        yield {
            "ours": lambda: files_sent(lambda name: aura_qa.push(saved, name)),
            "upload_folder": lambda: files_sent(upload),
        }
