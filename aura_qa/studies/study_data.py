"""The rows that all runs of a study share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset

from aura_qa.core.emotions import EMOTIONS
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.parallel import load_parallel
from aura_qa.data.qa import load_qa, load_train_and_test
from aura_qa.studies.stress import stress_rows
from aura_qa.studies.study_plan import StudyRecipe
from aura_qa.studies.training import separate
from aura_qa.tones.framing import FRAMING
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.preparation import hold_out


@dataclass(frozen=True)
class StudyData:
    """By source. `stress` has each training source's own test questions in every tone."""

    train: Mapping[str, Dataset]
    validation: Mapping[str, Dataset]
    stress: Mapping[str, Dataset]
    test: Mapping[str, Dataset]
    parallel: Mapping[str, Dataset]

    def digest(self) -> list[str]:
        return [content_digest(rows) for part in vars(self).values() for rows in part.values()]


def load_study_data(
    recipe: StudyRecipe, args: EmotionRegularizedConfig, data_dir: str | Path | None
) -> StudyData:
    """Splits do not depend on a run's seed, and no training row has a test set's passage."""
    loaded = {name: load_train_and_test(name, data_dir=data_dir) for name in recipe.train}
    parts = {name: separate(*rows, None, recipe.test_limit, 0)[:2] for name, rows in loaded.items()}
    test = {
        name: parts[name][1]
        if name in parts
        else sample_groups(load_qa(name, purpose="test", data_dir=data_dir), recipe.test_limit)
        for name in recipe.test
    }
    train, validation, stress = {}, {}, {}
    for name, (rows, own_test) in parts.items():
        for other in test.values():
            rows = separate(rows, other, None, None, 0)[0]
        train[name], validation[name] = hold_out(sample_groups(rows, recipe.train_limit), args)
        stress[name] = stress_rows(
            sample_groups(own_test, recipe.stress_limit), FRAMING, EMOTIONS, 0
        )
    corpora = filter(None, (recipe.subspace_data, recipe.pairs and recipe.reference))
    parallel = {str(name): load_parallel(str(name), data_dir=data_dir) for name in corpora}
    return StudyData(train, validation, stress, test, parallel)
