"""A study's recipe, and the runs that it asks for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib.resources import files
from itertools import combinations, product
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from aura_qa.core.emotions import EMOTIONS, canonical_emotion
from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.files import read_yaml
from aura_qa.core.hashing import digest
from aura_qa.trainers.config import ARMS, EmotionRegularizedConfig

REGULARIZED = "regularized"
CONTROLS = ("no_projection", "random_subspace")
_SET_BY_THE_STUDY = ("arm", "seed", "pair_weight", "output_dir", "hub_token", "push_to_hub")


@dataclass(frozen=True)
class Run:
    """`pair_weight` is None where it is the one chosen on validation data, or plays no part."""

    model: str
    train: str
    arm: str
    seed: int
    pair_weight: float | None = None
    pair: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        weight = () if self.pair_weight is None else (f"lambda{self.pair_weight:g}",)
        parts = (Path(self.model).name, Path(self.train).name, self.arm, *self.pair, *weight)
        plain = re.sub(r"[^\w.]+", "-", "-".join(parts))
        return f"{plain}-seed{self.seed}-{digest(self.model, self.train)[:4]}"


@dataclass(frozen=True, kw_only=True)
class StudyRecipe:
    """docs/studies.md describes each setting."""

    models: Sequence[str] = ()
    train: Sequence[str] = ()
    test: Sequence[str] = ()
    arms: Sequence[str] = ("plain", "augmented", REGULARIZED)
    seeds: Sequence[int] = (0, 1, 2)
    controls: Sequence[str] = CONTROLS
    pair_weights: Sequence[float] = (1.0,)
    pairs: Sequence[Sequence[str]] = ()
    reference: str | None = None
    subspace_data: str | None = None
    train_limit: int | None = None
    test_limit: int | None = 1000
    stress_limit: int = 300
    training: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("models", "train", "test", "arms", "seeds", "pair_weights"):
            if not getattr(self, name):
                raise InputError(f"The recipe has no {name}; list one or more.")
        for arm in self.arms:
            require_choice("An arm", arm, ARMS)
        for control in self.controls:
            require_choice("A control", control, CONTROLS)
        if any(len(set(pair)) != 2 for pair in self.pairs):
            raise InputError("A pair must be two emotions, as in [anger, joy]; correct `pairs`.")
        for emotion in (emotion for pair in self.pairs for emotion in pair):
            require_choice("An emotion of a pair", canonical_emotion(emotion), EMOTIONS)
        known = {one.name for one in fields(EmotionRegularizedConfig)} - {*_SET_BY_THE_STUDY}
        if unknown := sorted(set(self.training) - known):
            raise InputError(f"`training` cannot set {unknown[0]}; leave it out.")
        if self.training.get("eval_strategy", "steps") in ("no", False):
            raise InputError("A study needs its validation loss; leave eval_strategy unset.")

    @classmethod
    def load(cls, source: str | Path | Mapping[str, Any]) -> Self:
        """From a mapping, a YAML file, or the name of a bundled recipe: `small` or `paper`."""
        if source in ("small", "paper"):
            source = str(files("aura_qa.trainers") / "recipes" / f"study-{source}.yaml")
        given = source if isinstance(source, Mapping) else read_yaml(source)
        settings = {str(name).replace("-", "_"): value for name, value in given.items()}
        for name, value in settings.items():
            require_choice("A recipe's setting", name, [one.name for one in fields(cls)])
            if isinstance(getattr(cls, name, None), tuple) and not isinstance(value, list | tuple):
                settings[name] = () if value is None else (value,)
        if settings.get("pairs") == ("all",):
            settings["pairs"] = list(combinations(EMOTIONS, 2))
        if "arms" in settings:
            settings["arms"] = [
                str(x).replace("regularised", REGULARIZED) for x in settings["arms"]
            ]
        # YAML reads 3e-4 as text.
        settings["training"] = {
            name: float(value) if re.fullmatch(r"[\d.]+e-?\d+", str(value)) else value
            for name, value in dict(settings.get("training") or {}).items()
        }
        try:
            return TypeAdapter(cls).validate_python(settings)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(own := first.get("ctx", {}).get("error"), InputError):
                raise own from None
            raise InputError(
                f"`{first['loc'][0]}` cannot be {first['input']!r}; {first['msg'].lower()}."
            ) from error

    def trials(self, model: str, train: str) -> list[Run]:
        """The first seed's regularised runs, among which lambda is chosen."""
        return [Run(model, train, REGULARIZED, self.seeds[0], x) for x in self.pair_weights]

    def runs(self) -> list[Run]:
        """The trials come first, since other runs wait for them."""
        trials, rest = [], []
        for model, train in product(self.models, self.train):
            first = Run(model, train, REGULARIZED, self.seeds[0])
            own = [Run(model, train, arm, seed) for seed in self.seeds for arm in self.arms]
            own += [replace(first, arm=control) for control in self.controls]
            own += [replace(first, pair=tuple(map(canonical_emotion, x))) for x in self.pairs]
            if any(run.arm not in ("plain", "augmented") for run in own):
                trials += self.trials(model, train)
            rest += [run for run in own if run != first]
        return list(dict.fromkeys([*trials, *rest]))
