"""Measure how the tone of a passage changes a model's reading, and train the effect out."""

from typing import TYPE_CHECKING, Any

from aura_qa.core.emotions import EMOTIONS as EMOTIONS
from aura_qa.core.errors import InputError as InputError
from aura_qa.core.lazy import public_attribute

if TYPE_CHECKING:
    from aura_qa.building.build import build_dataset as build_dataset
    from aura_qa.building.recipe import BuildRecipe as BuildRecipe
    from aura_qa.data.labelled import load_labelled as load_labelled
    from aura_qa.data.qa import load_qa as load_qa
    from aura_qa.geometry.extraction import attention_geometry as attention_geometry
    from aura_qa.hub_cards.installing import install_dataset as install_dataset
    from aura_qa.hub_cards.publishing import push as push
    from aura_qa.labelling.cascade import EmotionClassifier as EmotionClassifier
    from aura_qa.labelling.labelling import label_emotions as label_emotions
    from aura_qa.labelling.recipe import ClassifierRecipe as ClassifierRecipe
    from aura_qa.labelling.training import train_classifier as train_classifier
    from aura_qa.metrics.loading import load_metric as load_metric
    from aura_qa.reading.evaluation import evaluate_qa as evaluate_qa
    from aura_qa.studies.stress import stress_test as stress_test
    from aura_qa.studies.study import run_study as run_study
    from aura_qa.tones.rewriting import rewrite as rewrite
    from aura_qa.trainers.config import EmotionRegularizedConfig as EmotionRegularizedConfig
    from aura_qa.trainers.loss import pair_loss as pair_loss
    from aura_qa.trainers.subspace import EmotionSubspace as EmotionSubspace
    from aura_qa.trainers.trainer import EmotionRegularizedTrainer as EmotionRegularizedTrainer

_MODULES = {
    "BuildRecipe": "building.recipe",
    "ClassifierRecipe": "labelling.recipe",
    "EmotionClassifier": "labelling.cascade",
    "EmotionRegularizedConfig": "trainers.config",
    "EmotionRegularizedTrainer": "trainers.trainer",
    "EmotionSubspace": "trainers.subspace",
    "attention_geometry": "geometry.extraction",
    "build_dataset": "building.build",
    "evaluate_qa": "reading.evaluation",
    "install_dataset": "hub_cards.installing",
    "label_emotions": "labelling.labelling",
    "load_labelled": "data.labelled",
    "load_metric": "metrics.loading",
    "load_qa": "data.qa",
    "pair_loss": "trainers.loss",
    "push": "hub_cards.publishing",
    "rewrite": "tones.rewriting",
    "run_study": "studies.study",
    "stress_test": "studies.stress",
    "train_classifier": "labelling.training",
}


def __getattr__(name: str) -> Any:
    return public_attribute(__name__, _MODULES, name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
