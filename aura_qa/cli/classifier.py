from pathlib import Path

from aura_qa.core.command_line import RunFlags
from aura_qa.core.runs import RunFolder
from aura_qa.labelling.recipe import ClassifierRecipe


def train(
    *,
    recipe: ClassifierRecipe = ClassifierRecipe(),
    data_dir: Path | None = None,
    run: RunFlags = RunFlags(),
) -> None:
    """Train the nine-emotion classifier. With no flags, this is the fast recipe.

    Args:
        data_dir: A folder with the published files of named sets (or set AURA_QA_DATA_DIR).
    """
    from aura_qa.labelling.training import train_classifier

    trained = train_classifier(
        recipe, out=run.out, data_dir=data_dir, limit=run.limit, seed=run.seed
    )
    print(RunFolder(Path(trained.name), {}).summary())


command = {"train": train}
