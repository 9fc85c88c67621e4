"""The classifier to use when none is named."""

import logging
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from aura_qa.core.files import cache_folder
from aura_qa.core.hashing import digest
from aura_qa.labelling.cascade import EmotionClassifier
from aura_qa.labelling.label_map import MapSource
from aura_qa.labelling.recipe import ClassifierRecipe

logger = logging.getLogger(__name__)


def open_classifier(
    classifier: str | Path | EmotionClassifier | None,
    label_map: MapSource = None,
    *,
    data_dir: str | Path | None = None,
    cache_dir: str | Path | None = None,
) -> EmotionClassifier:
    """The named classifier, or else the fast recipe's, which is trained once and then kept."""
    if isinstance(classifier, EmotionClassifier):
        return classifier
    if classifier is None:
        classifier = (
            cache_folder(cache_dir) / f"classifier-{digest(asdict(ClassifierRecipe()))[:8]}"
        )
        classifier.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(classifier.with_suffix(".lock")):
            if not (classifier / "results.json").exists():
                # Late, so that labelling does not wait for scikit-learn.
                from aura_qa.labelling.training import train_classifier

                logger.warning("Training the default classifier, once, in %s.", classifier)
                train_classifier(out=classifier, data_dir=data_dir)
    return EmotionClassifier(classifier, label_map)
