"""Public names that are imported on first use, so that `--help` does not wait for torch."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def public_attribute(package: str, modules: Mapping[str, str], name: str) -> Any:
    """`modules` maps each of the package's public names to the module that has it."""
    if name not in modules:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f"{package}.{modules[name]}"), name)
