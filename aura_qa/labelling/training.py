"""`train_classifier`: a recipe's members, trained, calibrated and scored in a run folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from torch import Tensor

from aura_qa.core.files import read_json, write_json
from aura_qa.core.hashing import digest
from aura_qa.core.names import public_name
from aura_qa.core.runs import RunFolder
from aura_qa.hub_cards.credits import credit_for
from aura_qa.labelling.cascade import (
    EmotionClassifier,
    Labels,
    combine,
    member_folder,
    write_cascade,
)
from aura_qa.labelling.corpora import Corpora, load_corpora
from aura_qa.labelling.label_map import NOT_SARCASM, SARCASM, load_label_map
from aura_qa.labelling.member import Probabilities, emotion_probabilities
from aura_qa.labelling.member_training import train_member
from aura_qa.labelling.recipe import ClassifierRecipe
from aura_qa.labelling.scores import calibration_error, class_scores, tfidf_predictions
from aura_qa.labelling.training_report import classifier_report, write_classifier_card
from aura_qa.models.loading import model_revision
from aura_qa.trainers.classifier_encoder import FrozenEncoder

logger = logging.getLogger(__name__)


def train_classifier(
    recipe: ClassifierRecipe | None = None,
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> EmotionClassifier:
    """Train the fast recipe or another, or continue that run. The run folder is the classifier.

    `limit` caps the rows of each split of each source.
    """
    recipe = recipe or ClassifierRecipe()
    sources, targets = recipe.source_names(), load_label_map(recipe.label_map)
    corpora = load_corpora(sources, targets, data_dir=data_dir, limit=limit, seed=seed)
    settings = asdict(recipe) | {"sources": sources, "seed": seed, "limit": limit}
    settings["model_revisions"] = list(map(model_revision, recipe.models))
    with RunFolder.open(out, "classifier", settings | {"data_digest": corpora.digest()}) as folder:
        if not folder.is_finished:
            for credit in map(credit_for, sources):
                logger.warning(
                    "Using %s (%s). Terms: %s.", credit.name, credit.made_by, credit.terms
                )
            _run(folder, recipe, corpora, seed)
    return EmotionClassifier(folder.path)


class _Model:
    """A pretrained model, whose frozen states serve all of its members."""

    def __init__(
        self, name: str, folder: RunFolder, recipe: ClassifierRecipe, corpora: Corpora, seed: int
    ) -> None:
        self.name, self._folder, self._recipe = name, folder, recipe
        self._corpora, self._seed = corpora, seed
        self.cache = folder.journal / f"states-{digest(name)}"

    @cached_property
    def _encoder(self) -> FrozenEncoder:
        return FrozenEncoder.load(self.name, self._recipe.trained_layers)

    @cached_property
    def _states(self) -> dict[str, Tensor]:
        texts = [one.text for rows in self._corpora.splits.values() for one in rows]
        return dict(zip(texts, self._encoder.encode(texts, cache=self.cache), strict=True))

    def member(
        self, *, with_sarcasm: bool, save_to: Path | None = None, without: str | None = None
    ) -> Probabilities:
        """Train a member, unless that is done, and give its probabilities on all test rows."""
        done = self._folder.journal / f"{digest(self.name, with_sarcasm, without, save_to)}.json"
        if not done.exists():
            corpora = self._corpora.without(without) if without else self._corpora
            trainer = train_member(
                self._encoder,
                self._states,
                corpora,
                self._recipe,
                with_sarcasm=with_sarcasm,
                seed=self._seed,
            )
            if save_to:
                trainer.save_pretrained(save_to)
            logits = trainer.predict([self._states[x.text] for x in self._corpora.splits["test"]])
            write_json(done, emotion_probabilities(logits, np.array(trainer.labels)))
        return np.array(read_json(done), np.float32)


def _run(folder: RunFolder, recipe: ClassifierRecipe, corpora: Corpora, seed: int) -> None:
    test = corpora.splits["test"]
    has_sarcasm = any(one.label == SARCASM for one in corpora.splits["train"])
    kinds = [True, False] if recipe.members == "both" and has_sarcasm else [has_sarcasm]
    members: list[dict[str, Any]] = []
    found, left_out = [], {}
    for number, name in enumerate(recipe.models):
        model = _Model(name, folder, recipe, corpora, seed)
        for is_gate in kinds:
            part = member_folder(len(members))
            found.append(model.member(with_sarcasm=is_gate, save_to=folder.path / part))
            scores = class_scores(test, Labels(found[-1]).emotions, with_sarcasm=is_gate)
            members.append({"model": public_name(name), "folder": part, "gate": is_gate, **scores})
        if recipe.leave_one_out and not number:
            left_out = {
                source: Labels(model.member(with_sarcasm=True, without=source)).emotions
                for source in corpora.left_out
                if _can_train(corpora.without(source))
            }
        shutil.rmtree(model.cache, ignore_errors=True)
    write_cascade(folder.path, len(members))
    labels = Labels(combine(found, [member["gate"] for member in members]))
    predicted, confidences = labels.emotions, labels.confidences.tolist()
    baseline = tfidf_predictions(corpora)
    systems = {"cascade": predicted, "tfidf": baseline, "first_member": Labels(found[0]).emotions}
    results = {
        "members": members,
        "cascade": class_scores(test, predicted),
        "tfidf": class_scores(test, baseline),
        "calibration_error": calibration_error(test, predicted, confidences),
        "sources": {
            source: _source_results(corpora, source, systems | {"left_out": left_out.get(source)})
            for source in corpora.left_out
        },
    }
    rows = [
        asdict(one) | {"source": public_name(one.source), "prediction": guess, "confidence": sure}
        for one, guess, sure in zip(test, predicted, confidences, strict=True)
    ]
    write_classifier_card(folder.path, recipe, results, seed)
    folder.finish(results, Dataset.from_list(rows), classifier_report(results))


def _can_train(corpora: Corpora) -> bool:
    train, validation = (
        {x.label for x in corpora.splits[name]} for name in ("train", "validation")
    )
    return len(train & validation - {NOT_SARCASM}) >= 2


def _source_results(
    corpora: Corpora, source: str, systems: Mapping[str, Sequence[str] | None]
) -> dict[str, Any]:
    test = corpora.splits["test"]
    rows = [row for row, one in enumerate(test) if one.source == source]
    return {
        "rows": {
            name: Counter(one.label for one in examples if one.source == source)
            for name, examples in corpora.splits.items()
        },
        "unused": corpora.left_out[source],
        "macro_f1": {
            name: guesses
            and class_scores([test[row] for row in rows], [guesses[row] for row in rows])[
                "macro_f1"
            ]
            for name, guesses in systems.items()
        },
    }
