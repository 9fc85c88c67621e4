"""Hashes and random streams that are the same in every process and release."""

import hashlib
import json
import random

_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


def digest(*parts: object) -> str:
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()[:16]


def seeded_random(*parts: object) -> random.Random:
    """A stream that depends on `parts` alone, so that other rows cannot change a row's draws."""
    return random.Random(digest(*parts))
