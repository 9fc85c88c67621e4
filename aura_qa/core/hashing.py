"""Hashes and random streams that are the same in every process and release."""

import hashlib
import json
import random


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def seeded_random(*parts: object) -> random.Random:
    """A stream that depends on `parts` alone, so that other rows cannot change a row's draws."""
    return random.Random(digest(*parts))
