"""The published forms of QA data (SQuAD, MRQA, FriendsQA, NQ), as one record per question."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from aura_qa.data.columns import cell_text
from aura_qa.data.tables import Record

_QUOTED = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_QUOTED_LIST = rf"\[\s*((?:{_QUOTED}[\s,]*)*)\]"
# A list as JSON, Python or NumPy prints it, alone or as the `text` of a SQuAD answer.
_PRINTED_ANSWERS = re.compile(
    rf"""{_QUOTED_LIST}|\{{.*?["']text["']:\s*(?:array\()?{_QUOTED_LIST}.*\}}""", re.DOTALL
)


def question_records(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if _are_objects(record.get("paragraphs")) and "question" not in record:
            for paragraph in record["paragraphs"]:
                yield from _paragraph_questions(paragraph, record.get("title"))
        elif _are_objects(record.get("qas")):
            yield from _paragraph_questions(record, record.get("title"))
        elif _are_objects(record.get("ctxs")):
            gold = [passage for passage in record["ctxs"] if passage.get("isgold", True)]
            first = gold[0] if gold else {}
            rest = {name: value for name, value in record.items() if name != "ctxs"}
            yield {"context": first.get("text"), "title": first.get("title"), **rest}
        elif list(record) != ["header"]:  # MRQA files open with a header line
            yield record


def _are_objects(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(item, dict) for item in cell)


def _paragraph_questions(paragraph: Record, title: str | None) -> Iterator[Record]:
    # The colon is in FriendsQA's published files.
    scene = paragraph.get("utterances:") or paragraph.get("utterances")
    context = paragraph.get("context")
    if scene:
        context = "\n".join(f"{', '.join(line['speakers'])}: {line['utterance']}" for line in scene)
    marks: Record = {x: paragraph[x] for x in ("emotion", "tone", "group") if x in paragraph}
    for entry in paragraph["qas"] if _are_objects(paragraph.get("qas")) else [{}]:
        yield {
            **marks,
            "id": entry.get("id", entry.get("qid")),
            "context": context,
            "question": entry.get("question"),
            "answers": entry.get("answers", entry.get("answer")),
            **({"title": title} if title else {}),
        }


def answer_texts(cell: Any) -> list[str]:
    """The distinct gold answers in a cell, in order."""
    if isinstance(cell, str) and (printed := _PRINTED_ANSWERS.fullmatch(cell.strip())):
        cell = [_unquote(item) for item in re.findall(_QUOTED, printed[1] or printed[2] or "")]
    return list(dict.fromkeys(filter(None, map(cell_text, _leaves(cell)))))


def _unquote(literal: str) -> str:
    try:
        # JSON writes a character such as an emoji as two escapes; the round trip joins them.
        return str(ast.literal_eval(literal).encode("utf-16", "surrogatepass").decode("utf-16"))
    except SyntaxError, UnicodeError:
        return literal[1:-1]


def _leaves(cell: Any) -> Iterator[Any]:
    if isinstance(cell, dict):
        yield from _leaves(cell.get("text", cell.get("answer_text")))
    elif isinstance(cell, list):
        for item in cell:
            yield from _leaves(item)
    else:
        yield cell
