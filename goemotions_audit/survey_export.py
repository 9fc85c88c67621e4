"""Sheets on which people rate how well CA's and CAM's texts express their labels.

Sheets come in twins: `a-01` and `b-01` hold the same texts, each with context in one of them and
without in the other. A rater who keeps to one arm therefore never meets both versions of a text.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from datasets import Dataset

from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.hashing import digest, seeded_random
from aura_qa.core.report import Report, Table
from aura_qa.core.survey_forms import (
    ITEM,
    Form,
    Question,
    write_mturk_batch,
    write_mturk_form,
    write_rater_sheet,
)
from aura_qa.data.labelled import label_names
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from goemotions_audit.emotion_words import names_a_feeling
from goemotions_audit.rows import Row, label_set

VERSIONS = ("ca", "cam")
ARMS = ("a", "b")
PAPER_EMOTIONS = (
    *("admiration", "love", "approval", "amusement", "neutral"),
    *("annoyance", "anger", "sadness", "disapproval"),
)
_SCALE = ("not at all", "slightly", "moderately", "strongly", "very strongly")
RATING = Question(
    "rating",
    "How strongly does the text express {feeling}?",
    {str(value): caption for value, caption in enumerate(_SCALE, 1)},
)
FORM = Form(
    "How strongly is the feeling expressed?",
    "Read each text, and rate how strongly it expresses the feeling named below it. Go by the text "
    "alone. The texts come from the internet, and some may be offensive.",
    shown=("text",),
    questions=(RATING,),
    quoted=("feeling",),
)


def survey_items(
    cam: Dataset,
    *,
    emotions: Sequence[str] = (),
    sheet_size: int = 20,
    limit: int | None = None,
    seed: int = 0,
) -> tuple[Dataset, dict[str, int]]:
    """The survey's key, a row per item in the order of the sheets, and the rows not used.

    `limit` caps the texts. Every sheet is full, so up to `sheet_size - 1` texts are left over.
    """
    for flag, value in (("--sheet-size", sheet_size), ("--limit", limit)):
        if value is not None and value < 1:
            raise InputError(f"{flag} cannot be {value}; give 1 or more.")
    rows = sorted(
        (row for row in cam.to_list() if not row["sample"]),
        key=lambda row: digest("survey", seed, row["id"]),
    )
    written = [row for row in rows if row["addition"]]
    pairs = _balanced_pairs(written, _surveyed(emotions, label_set(rows)))
    if not pairs:
        raise InputError("No row with added context has one of the emotions; see --emotions.")
    wanted = min(limit or len(pairs), len(pairs))
    sheets = max(wanted // sheet_size, 1)
    # By label, so that dealing spreads each label over the sheets and over both versions.
    used = sorted(pairs[: min(wanted, sheets * sheet_size)], key=lambda pair: pair[1])
    items = [
        item
        for arm in ARMS
        for number in range(sheets)
        for item in _sheet(arm, number, used[number::sheets], seed)
    ]
    unused = Counter(
        without_context=len(rows) - len(written),
        of_other_emotions=len(written) - len(pairs),
        left_over=len(pairs) - len(used),
    )
    return Dataset.from_list(items), dict(+unused)


def _surveyed(emotions: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    chosen = label_names(",".join(emotions))
    for name in chosen:
        require_choice("An emotion", name, labels)
    is_goemotions = len(labels) > len(PAPER_EMOTIONS) and set(labels) <= set(GOEMOTIONS_LABELS)
    return chosen or (PAPER_EMOTIONS if is_goemotions else labels)


def _balanced_pairs(rows: Sequence[Row], emotions: Sequence[str]) -> list[tuple[Row, str]]:
    """Each row with its rarest surveyed label. Labels take turns, so a cut falls on common ones."""
    counts = Counter(label for row in rows for label in row["labels"])
    by_label = defaultdict(list)
    for row in rows:
        if surveyed := [label for label in row["labels"] if label in emotions]:
            label = min(surveyed, key=counts.__getitem__)
            by_label[label].append((row, label))
    return [pair for turn in zip_longest(*by_label.values()) for pair in turn if pair]


def _sheet(arm: str, number: int, pairs: Sequence[tuple[Row, str]], seed: int) -> list[Row]:
    items: list[Row] = []
    for place, (row, label) in enumerate(pairs):
        version = VERSIONS[(place + number + ARMS.index(arm)) % 2]
        text = row["text" if version == "cam" else "original_text"]
        items.append(
            {
                # The letter keeps a spreadsheet from taking the name for a number.
                ITEM: f"q{digest(row['id'], label, version, text)[:10]}",
                "sheet": f"{arm}-{number + 1:02}",
                "id": row["id"],
                "label": label,
                "version": version,
                "text": text,
                "feeling": label if names_a_feeling(label) else "a neutral attitude",
            }
        )
    seeded_random("sheet", seed, number).shuffle(items)
    return items


def write_survey(folder: Path, items: Dataset) -> None:
    sheets = defaultdict(list)
    for item in items.to_list():
        sheets[item["sheet"]].append(item)
    for name, sheet in sheets.items():
        write_rater_sheet(folder / "sheets" / f"{name}.csv", FORM, sheet)
    for arm in ARMS:
        tasks = [sheet for name, sheet in sheets.items() if name.startswith(arm)]
        write_mturk_batch(folder / f"mturk_batch_{arm}.csv", FORM, tasks)
    write_mturk_form(folder / "mturk_form.html", FORM, len(items) // len(sheets))


def export_report(items: Dataset, unused: str, folder: Path) -> Report:
    rows = items.to_list()
    sheets = len({row["sheet"] for row in rows})
    texts = Counter(row["label"] for row in rows if row["version"] == "cam")
    summary = [
        f"{sheets} sheets of {len(rows) // sheets} items hold {texts.total():,} texts, each with "
        "and without its context.",
        *([f"Rows not used: {unused}."] if unused else []),
        "Give each rater sheets of one arm only, a or b, and never the key, rows.parquet.",
        f"Then run: goemotions-audit survey score {folder} ANSWERS",
    ]
    return Report("Survey", summary, [Table("Texts", ("Emotion", "Texts"), texts.most_common())])
