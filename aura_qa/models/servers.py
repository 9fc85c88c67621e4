"""Which server a model's name stands for, and the one key that may go to it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aura_qa.core.errors import InputError

DEFAULT_PREFIX = "OPENAI"
OPENAI_URL = "https://api.openai.com/v1"

_NAMED_SERVER = re.compile(r"(?P<model>.*?)@(?:(?P<url>\w+://.*)|(?P<prefix>[A-Za-z]\w*))")


@dataclass(frozen=True)
class Server:
    """`prefix` starts the names of its environment variables. A bare URL has none, nor a key."""

    url: str
    prefix: str | None = None
    key: str = field(default="", repr=False)

    @property
    def key_remedy(self) -> str:
        if self.prefix:
            return f"set {self.prefix}_API_KEY to a valid one"
        return "set MY_BASE_URL and MY_API_KEY, and name the model as openai:NAME@MY"

    def without_key(self, text: str) -> str:
        return text.replace(self.key, "[key]") if self.key else text


def find_server(name: str) -> tuple[str, Server]:
    """The model and the server of `NAME`, `NAME@URL` or `NAME@PREFIX`."""
    named = _NAMED_SERVER.fullmatch(name)
    model = named["model"] if named else name
    if not model.strip():
        raise InputError("openai: needs a model's name after it, as in openai:gpt-4o-mini.")
    if named and named["url"]:
        return model, Server(_checked_url(named["url"], "The URL after @"))
    if re.search(r"@.*(:\d+|/v\d+)/?$", model):
        raise InputError("The address after @ must start with http:// or https://; add that.")
    prefix = named["prefix"].upper() if named else DEFAULT_PREFIX
    url = os.environ.get(f"{prefix}_BASE_URL") or (OPENAI_URL if prefix == DEFAULT_PREFIX else "")
    if not url:
        raise InputError(f"The server of {model} is unknown; set {prefix}_BASE_URL.")
    key = os.environ.get(f"{prefix}_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{prefix}_API_KEY holds a character that no key has; copy it again.")
    return model, Server(_checked_url(url, f"{prefix}_BASE_URL"), prefix, key)


def _checked_url(url: str, what: str) -> str:
    """The errors do not quote the URL, since it may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{what} is not a web address; write it as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"{what} has a login or a query, which run folders would record; remove it, and put "
            "any key in an _API_KEY variable."
        )
    return url.strip().rstrip("/")
