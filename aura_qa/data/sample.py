"""The bundled sample: model-written passages, each in nine tones, with two questions."""

from functools import partial
from importlib.resources import files

import yaml

from aura_qa.core.emotions import ORIGINAL
from aura_qa.data.sources import Splits
from aura_qa.data.tables import Record

SAMPLE = "sample"
_HELD_OUT_EVERY = 4


def sample_splits() -> Splits:
    return {split: partial(_records, split) for split in ("train", "test")}


def _records(split: str) -> list[Record]:
    collections = sorted((files("aura_qa.data") / "passages").iterdir(), key=lambda file: file.name)
    passages = [x for file in collections for x in yaml.load(file.read_bytes(), yaml.CSafeLoader)]
    return [
        {"id": f"{passage['id']}-{number}", "context": text, "group": passage["id"], "tone": tone}
        | question
        for index, passage in enumerate(passages, 1)
        if (index % _HELD_OUT_EVERY == 0) == (split == "test")
        for number, question in enumerate(passage["questions"], 1)
        for tone, text in {ORIGINAL: passage["original"], **passage["tones"]}.items()
    ]
