"""Made-up posts, and a stand-in LLM whose verdicts follow from their words."""

import re

from datasets import Dataset

LABELS = ("anger", "joy", "neutral", "sadness")


def labelled_rows(count):
    """Every third post is vague. Every tenth has a second label."""
    return Dataset.from_list(
        [
            {
                "id": f"p{number}",
                "text": f"Post {number} is {'vague' if number % 3 == 0 else 'plain'}.",
                "labels": [LABELS[number % 4], *(["surprise"] if number % 10 == 0 else [])],
                "forum": f"forum{number % 2}",
            }
            for number in range(count)
        ]
    )


def is_question(call):
    return "yes or no" in call.user


def respond(call):
    if is_question(call):
        return "No" if "vague" in call.user else "Yes"
    if "Which one" in call.user:
        return "sadness"
    [number] = re.findall(r"Post (\d+)", call.user)
    told = "to show" in call.user or "plain fact" in call.user
    return f"{'Guided' if told else 'Unguided'} remark on {number}."
