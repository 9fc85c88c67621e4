"""The report and the card of a trained classifier."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.names import public_name
from aura_qa.core.report import Plot, Report, Table
from aura_qa.data.qa import describe_counts
from aura_qa.hub_cards.cards import write_card
from aura_qa.hub_cards.credits import hub_ids
from aura_qa.hub_cards.model_index import model_index
from aura_qa.labelling.recipe import ClassifierRecipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = Mapping[str, Any]


def classifier_report(results: Results) -> Report:
    cascade, sources = results["cascade"], results["sources"]
    summary = [
        f"Macro-F1 on the pooled test rows is {cascade['macro_f1']:.3f}, against "
        f"{results['tfidf']['macro_f1']:.3f} for a linear model on tf-idf.",
        f"Confidence is off by {results['calibration_error']:.3f} on average.",
    ]
    if cascade["sarcasm_f1"] is not None:
        summary.append(
            "Against the plain rows of its own sources, where the corpus gives nothing away, "
            f"sarcasm has an F1 of {cascade['sarcasm_f1']:.3f}."
        )
    unseen = [x["macro_f1"] for x in sources.values() if x["macro_f1"]["left_out"] is not None]
    if unseen:
        seen, left_out = (
            sum(one[name] for one in unseen) / len(unseen) for name in ("first_member", "left_out")
        )
        summary.append(
            f"On a source that it has not trained on, the first member scores {left_out:.3f} on "
            f"average, against {seen:.3f} when it has."
        )
    if missing := [name for name in EMOTIONS if name not in cascade["f1"]]:
        summary.append(f"The test rows have no {', '.join(missing)}.")
    by_source = [
        (
            public_name(name),
            *(sum(part["rows"][split].values()) for split in ("train", "test")),
            *(part["macro_f1"][one] for one in ("cascade", "tfidf", "first_member", "left_out")),
            describe_counts(part["unused"]) or None,
        )
        for name, part in sources.items()
    ]
    header = ("Source", "Training rows", "Test rows", "Cascade", "tf-idf", "First member")
    note = "Over the emotions that each source has. Left out: the first member, trained without it."
    return Report(
        "Emotion classifier",
        summary,
        [
            _class_table(results),
            _class_plot(results),
            Table("Macro-F1 by source", (*header, "Left out", "Rows not used"), by_source, note),
        ],
    )


def write_classifier_card(
    folder: Path, recipe: ClassifierRecipe, results: Results, seed: int
) -> None:
    sources = recipe.source_names()
    scores = {
        source: {"macro_f1": part["macro_f1"]["cascade"]}
        for source, part in results["sources"].items()
        if part["macro_f1"]["cascade"] is not None
    }
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "text-classification",
        "language": ["en"],
        "base_model": [name for name in recipe.models if not Path(name).exists()],
        "datasets": hub_ids(sources),
        "model-index": model_index("emotion-classifier", "text-classification", scores),
    }
    settings = asdict(recipe) | {"models": list(map(public_name, recipe.models)), "seed": seed}
    write_card(
        folder,
        "classifier.md",
        metadata,
        settings=settings | dict.fromkeys(("sources", "label_map", "leave_one_out")),
        sources=sources,
        emotions=EMOTIONS,
        members=results["members"],
        **classifier_report(results).for_card(),
    )


def _class_table(results: Results) -> Table:
    systems = [
        (f"{one['model'].split('/')[-1]}{'' if one['gate'] else ', without sarcasm'}", one)
        for one in results["members"]
    ]
    systems = [*(systems if len(systems) > 1 else []), ("Cascade", results["cascade"])]
    rows = [
        (
            name,
            *(_pair(one["f1"].get(emotion), one["recall"].get(emotion)) for emotion in EMOTIONS),
            _pair(one["macro_f1"], one["accuracy"]),
        )
        for name, one in [*systems, ("tf-idf", results["tfidf"])]
    ]
    note = "F1 / recall on the pooled test rows. The last column is macro-F1 / accuracy."
    return Table("Scores by emotion", ("Model", *EMOTIONS, "All"), rows, note)


def _pair(first: float | None, second: float | None) -> str | None:
    return None if first is None else f"{first:.2f}/{second:.2f}"


def _class_plot(results: Results) -> Plot:
    def draw(figure: Figure) -> None:
        axes, names = figure.subplots(), list(results["cascade"]["f1"])
        for shift, system, label in ((-0.2, "cascade", "cascade"), (0.2, "tfidf", "tf-idf")):
            places = [place + shift for place in range(len(names))]
            axes.bar(places, [results[system]["f1"][name] for name in names], 0.4, label=label)
        axes.set_xticks(range(len(names)), names)
        axes.set(ylabel="F1", ylim=(0, 1))
        figure.legend(loc="outside upper right", ncols=2)

    return Plot("F1 by emotion", draw)
