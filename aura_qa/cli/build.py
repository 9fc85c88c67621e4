from aura_qa.building.recipe import BuildRecipe
from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.llm import LLMPool


def command(
    books: str,
    *,
    recipe: BuildRecipe = BuildRecipe(),
    ray: str | None = None,
    source: SourceFlags = SourceFlags(),
    llm: LLMFlags = LLMFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Build AURA-QA from books, as a folder that load_dataset opens. --limit caps the questions.

    Args:
        books: A folder of Gutenberg or other plain-text files, one file, or a Hub dataset.
        ray: Label the sentences on this Ray cluster: an address, auto, or local.
    """
    from aura_qa.building.build import build_dataset

    pool, location = LLMPool(llm), source.loader_keywords()
    location["column"] = location.pop("columns").get("text")
    built = build_dataset(
        books, recipe, out=run.out, limit=run.limit, seed=run.seed, pool=pool, ray=ray, **location
    )
    if built.folder:
        print(built.folder.summary())
    else:
        print(pool.summary())
        print(
            "This assumes that the panel confirms half of the passages, and that each of those "
            "gives one question. Weak writers need several times as many."
        )
