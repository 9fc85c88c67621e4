"""The public labelled sets that load by name, and the readers of their published files."""

import csv
import html
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from aura_qa.core.errors import InputError
from aura_qa.core.files import decode, read_text
from aura_qa.data.sources import UNSPLIT, KnownSet
from aura_qa.data.tables import Record

GOEMOTIONS_LABELS = (
    *("admiration", "amusement", "anger", "annoyance", "approval", "caring", "confusion"),
    *("curiosity", "desire", "disappointment", "disapproval", "disgust", "embarrassment"),
    *("excitement", "fear", "gratitude", "grief", "joy", "love", "nervousness", "optimism"),
    *("pride", "realization", "relief", "remorse", "sadness", "surprise", "neutral"),
)
_DAILYDIALOG_LABELS = ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")
_SST5_LABELS = ("very negative", "negative", "neutral", "positive", "very positive")
_AFFECTIVE_LABELS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
_LEAST_AFFECTIVE_SCORE = 50
_Reader = Callable[[Path], list[Record]]
_TURNS = ("turn1", "turn2", "turn3")
_SPLITS = ("train", "validation", "test")


def text_records(records: Iterable[Record]) -> Iterator[Record]:
    """One record per text: a DailyDialog dialogue is split, EmoContext's turns are joined."""
    for number, record in enumerate(records, 1):
        if isinstance(record.get("dialog"), list) and isinstance(record.get("emotion"), list):
            yield from _utterances(str(number), record["dialog"], record["emotion"])
        elif "text" not in record and all(turn in record for turn in _TURNS):
            yield {"text": " ".join(str(record[turn] or "") for turn in _TURNS), **record}
        else:
            yield record


def _utterances(dialogue: str, texts: list[str], emotions: list[int | str]) -> Iterator[Record]:
    names: dict[object, str] = dict([("no emotion", "neutral"), *enumerate(_DAILYDIALOG_LABELS)])
    # One published dialogue has more utterances than labels; the last stays unlabelled.
    for turn, (text, emotion) in enumerate(zip_longest(texts, emotions), 1):
        label = names.get(emotion, emotion)
        yield {"id": f"{dialogue}-{turn}", "text": text, "label": label, "group": dialogue}


def _lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at separators that occur inside tweets.
    return re.split(r"\r?\n", text.rstrip("\r\n"))


def _read_goemotions(path: Path) -> list[Record]:
    rows = csv.reader(io.StringIO(read_text(path), newline=""), delimiter="\t")
    return [
        {"id": id_, "text": text, "labels": [GOEMOTIONS_LABELS[int(n)] for n in numbers.split(",")]}
        for text, numbers, id_ in filter(None, rows)
    ]


def _read_tweeteval(names: Sequence[str], path: Path) -> list[Record]:
    numbers = read_text(path.with_name(path.name.replace("_text", "_labels"))).split()
    pairs = zip(_lines(read_text(path)), numbers, strict=True)
    return [{"text": text, "label": names[int(number)]} for text, number in pairs]


def _read_isear(path: Path) -> list[Record]:
    header, *rows = (line.split("|") for line in _lines(read_text(path)))
    label, start = header.index("Field1"), header.index("SIT")
    # A text may spill over several fields, and this export marks each line wrap with "á".
    texts = (" ".join(row[start:-2]).replace("á", " ") for row in rows)
    return [
        {"text": " ".join(text.split()), "label": row[label]}
        for text, row in zip(texts, rows, strict=True)
    ]


def _unwrapped_isear(row: Record) -> Record:
    """The Hub's copy marks a line wrap with a backslash and an n, and has a column of junk."""
    text = " ".join((row["content"] or "").replace("\\n", " ").split())
    return {"text": text, "label": row["emotion"]}


def _read_dailydialog(path: Path) -> list[Record]:
    with zipfile.ZipFile(path) as archive:
        dialogues, emotions = (
            _lines(decode(archive.read(f"{path.stem}/dialogues_{kind}{path.stem}.txt")))
            for kind in ("", "emotion_")
        )
    return [
        {"dialog": dialogue.split("__eou__")[:-1], "emotion": list(map(int, numbers.split()))}
        for dialogue, numbers in zip(dialogues, emotions, strict=True)
    ]


def _read_sst(names: Sequence[str], path: Path) -> list[Record]:
    text = read_text(path).replace("-lrb-", "(").replace("-rrb-", ")")
    rows = (line.split(" ", 1) for line in _lines(text))
    return [{"text": sentence, "label": names[int(number)]} for number, sentence in rows]


def _read_carer(path: Path) -> list[Record]:
    rows = (line.rsplit(";", 1) for line in _lines(read_text(path)))
    return [{"text": text, "label": label} for text, label in rows]


def _read_emocontext(path: Path) -> list[Record]:
    header, *rows = (line.split("\t") for line in _lines(read_text(path)))
    return [dict(zip(header, row, strict=True)) for row in rows]


def _read_affective_text(path: Path) -> list[Record]:
    """A headline's label is its top emotion, if that scores 50 or more of 100."""
    # Not an XML parser: the published file has bare ampersands.
    headlines = dict(re.findall(r'<instance id="(\d+)">(.*?)</instance>', read_text(path)))
    records = []
    for id_, *scores in map(str.split, _lines(read_text(path.with_suffix(".emotions.gold")))):
        score, emotion = max(zip(map(int, scores), _AFFECTIVE_LABELS, strict=True))
        label = emotion if score >= _LEAST_AFFECTIVE_SCORE else None
        records.append({"id": id_, "text": html.unescape(headlines[id_]), "label": label})
    return records


def _read_figlang(path: Path) -> list[Record]:
    rows = map(json.loads, _lines(read_text(path)))
    return [{"text": row["response"], "label": row["label"]} for row in rows]


def _read_published(read: _Reader, path: Path) -> list[Record]:
    try:
        return read(path)
    except (ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not in its published form; restore it, or move your own table elsewhere."
        ) from error


def _known(
    folder: str,
    files: Sequence[str],
    read: _Reader | None,
    hub_id: str | None = None,
    hub_config: str | None = None,
) -> KnownSet:
    """`files` are those of train, validation and test, or the one file of an unsplit set."""
    hub_splits = {UNSPLIT: "train"} if len(files) == 1 else {split: split for split in _SPLITS}
    return KnownSet(
        folder,
        dict(zip(hub_splits, files, strict=True)),
        hub_id,
        hub_config,
        hub_splits,
        read=partial(_read_published, read) if read else None,
    )


def _tweeteval(task: str, *names: str) -> KnownSet:
    files = [f"{split}_text.txt" for split in ("train", "val", "test")]
    read = partial(_read_tweeteval, names)
    return _known(f"tweeteval_{task}", files, read, "cardiffnlp/tweet_eval", task)


def _sst(grain: str, names: Sequence[str], hub_id: str) -> KnownSet:
    files = [f"stsa.{grain}.{split}" for split in ("train", "dev", "test")]
    return _known("sst", files, partial(_read_sst, names), hub_id)


_TSV_FILES = ("train.tsv", "dev.tsv", "test.tsv")
KNOWN_SETS = {
    "goemotions": _known(
        "goemotions",
        _TSV_FILES,
        _read_goemotions,
        "google-research-datasets/go_emotions",
        "simplified",
    ),
    "dailydialog": _known(
        "dailydialog",
        [f"{split}.zip" for split in _SPLITS],
        _read_dailydialog,
        "OpenRL/daily_dialog",
    ),
    "isear": replace(
        _known("isear", ["isear.csv"], _read_isear, "gsri-18/ISEAR-dataset-complete"),
        hub_repair=_unwrapped_isear,
    ),
    "tweeteval_emotion": _tweeteval("emotion", "anger", "joy", "optimism", "sadness"),
    "tweeteval_sentiment": _tweeteval("sentiment", "negative", "neutral", "positive"),
    "tweeteval_irony": _tweeteval("irony", "non_irony", "irony"),
    "sst": _sst("binary", ("negative", "positive"), "SetFit/sst2"),
    "sst5": _sst("fine", _SST5_LABELS, "SetFit/sst5"),
    "carer": _known(
        "carer",
        ("train.txt", "val.txt", "test.txt"),
        _read_carer,
        "dair-ai/emotion",
        "split",
    ),
    "emoevent_en": _known("emoevent_en", _TSV_FILES, None, "fmplaza/EmoEvent", "en"),
    "affective_text": KnownSet(
        "affective_text",
        {"train": "affectivetext_trial.xml", "test": "affectivetext_test.xml"},
        read=partial(_read_published, _read_affective_text),
    ),
    "sarc": KnownSet(
        "sarc_figlang",
        {
            "train": "sarcasm_detection_shared_task_reddit_training.jsonl",
            "test": "sarcasm_detection_shared_task_reddit_testing.jsonl",
        },
        "marcbishara/sarcasm-on-reddit",
        hub_splits={"train": "sft_train"},
        read=partial(_read_published, _read_figlang),
    ),
    # Its terms allow no public copy, so it has no Hub id.
    "emocontext": _known("emocontext", ("train.txt", "dev.txt", "test.txt"), _read_emocontext),
}
