"""A classifier that goes by a sentence's first word, books written for it, and stand-in LLMs."""

import random
import re

from datasets import Dataset

from aura_qa import BuildRecipe, ClassifierRecipe, train_classifier
from tests.classifier.encoders import save_encoder

CUES = {"anger": "And", "joy": "The", "sadness": "Of", "sarcasm": "It"}
_FILLER = ("in", "to", "a", "was", "for", "that", "on", "with", "at", "he", "we", "had")
HEADER = """The Project Gutenberg eBook of {0}

Title: {0}

*** START OF THIS PROJECT GUTENBERG EBOOK {0} ***

Produced by a volunteer.

"""
FOOTER = """

End of the Project Gutenberg EBook

*** END OF THIS PROJECT GUTENBERG EBOOK ***

This licence lets you copy the book, and it is not a part of the story that was told above.
"""


def sentence(emotion, draw):
    return f"{CUES[emotion]} {' '.join(draw.choices(_FILLER, k=draw.randint(6, 12)))} again."


def cued_texts(count, seed=0):
    draw = random.Random(seed)
    labels = [list(CUES)[row % len(CUES)] for row in range(count)]
    return Dataset.from_dict({"text": [sentence(x, draw) for x in labels], "label": labels})


def train_cascade(folder):
    """Two members of one tiny encoder: a gate, and one without sarcasm."""
    cued_texts(600).to_json(folder / "cued.jsonl")
    recipe = ClassifierRecipe(
        sources=(str(folder / "cued.jsonl"),),
        models=(save_encoder(folder / "encoder", num_hidden_layers=2, initializer_range=0.05),),
        members="both",
        trained_layers=2,
        epochs=8,
        batch_size=16,
        learning_rate=3e-3,
        head_learning_rate=1e-2,
    )
    return train_classifier(recipe, out=folder / "cascade").name


def write_books(folder, count=10, chapters=8):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        draw = random.Random(number)
        parts = [
            f"CHAPTER {chapter + 1}\n\n"
            + "\n\n".join(" ".join(sentence(x, draw) for _ in range(4)) for x in CUES)
            for chapter in range(chapters)
        ]
        text = HEADER.format(f"Tale {number}") + "\n\n".join(parts) + FOOTER
        (folder / f"{number}.txt").write_bytes(text.replace("\n", "\r\n").encode())
    return folder


def respond(call):
    """Of five questions, one is too easy, one too hard and one too long. Two are kept."""
    if "yes or no" in call.user:
        return "No" if "sarcasm" in call.user and call.body["model"] == "two" else "Yes"
    if "Write 5" in call.user:
        level = re.search(r"level (\d)", call.user)[1]
        pairs = {
            "Which easy thing was lost?": "comb",
            "What impossible sum was owed?": "guinea",
            "Who says too much here?": "a very talkative man",
            f"Which hard number {'comes first' if level == '2' else 'would follow'}?": f"{level}1",
            f"Where is the {'second hard' if level == '2' else 'hard hidden'} key?": f"{level}2",
        }
        return "\n".join(f"{n}. **Q:** {q}\nA: {a}" for n, (q, a) in enumerate(pairs.items(), 1))
    answers = {"comes first": "21", "second hard": "22", "would follow": "31", "hidden": "32"}
    known = {"easy": "The comb."} | (answers if call.body["model"] != "small" else {})
    known = known if "Passage:" in call.user else {}
    return next((reply for cue, reply in known.items() if cue in call.user), "No idea")


def recipe(server, classifier, **settings):
    return BuildRecipe(
        writers=(server.model("one"), server.model("two")),
        small_models=(server.model("small"),) * 2,
        classifier=classifier,
        **settings,
    )
