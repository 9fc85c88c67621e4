"""A study's tables, from the rows of its runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean, stdev
from typing import Any

from aura_qa.core.runs import read_parquet
from aura_qa.core.statistics import detectable_change, grouped_mean, paired_change
from aura_qa.data.tables import Record
from aura_qa.studies.study_plan import REGULARIZED, Run
from aura_qa.studies.study_runs import STRESS, Study
from aura_qa.studies.tone_effects import by_tone, flips

SCORE, FLIPS = "exact_match", "flips"

# One run's value and group for each question, or for each question and tone.
Values = Mapping[tuple[str, str | None], tuple[float, str]]


def run_rows(study: Study, run: Run) -> dict[str, list[Record]]:
    """The scored rows of each test set."""
    rows = defaultdict(list)
    for row in read_parquet(study.folder(run).rows_path).to_list():
        if row[SCORE] is not None:
            rows[row["test"]].append(row)
    return rows


def scores(rows: Sequence[Record]) -> Values:
    return {(row["id"], row.get("tone")): (row[SCORE], row["group"]) for row in rows}


def study_results(study: Study) -> list[dict[str, Any]]:
    """A block for each model and training set."""
    runs = [run for run in study.tested(study.recipe.runs()) if not run.pair]
    blocks = []
    for model, train in product(study.recipe.models, study.recipe.train):
        own = [run for run in runs if (run.model, run.train) == (model, train)]
        arms: dict[str, dict[int, dict[str, list[Record]]]] = defaultdict(dict)
        for run in sorted(own, key=lambda run: _order(study, run)):
            arms[run.arm][run.seed] = run_rows(study, run)
        values = {
            arm: {seed: _values(rows) for seed, rows in seeds.items()}
            for arm, seeds in arms.items()
        }
        trials = (
            study.recipe.trials(model, train) if any(x.pair_weight is not None for x in own) else []
        )
        blocks.append(
            {
                "model": model,
                "train": train,
                "trials": [{"pair_weight": x.pair_weight, **study.validation(x)} for x in trials],
                "pair_weight": study.chosen_trial(model, train).pair_weight if trials else None,
                "arms": {arm: _means(seeds) for arm, seeds in values.items()},
                "spread": {arm: _spread(list(seeds.values())) for arm, seeds in arms.items()},
                "regularized_minus": {
                    arm: _differences(values[REGULARIZED], seeds)
                    for arm, seeds in values.items()
                    if arm != REGULARIZED and REGULARIZED in values
                },
            }
        )
    return blocks


def _order(study: Study, run: Run) -> int:
    return [*study.recipe.arms, *study.recipe.controls, REGULARIZED].index(run.arm)


def _values(rows: Mapping[str, Sequence[Record]]) -> dict[str, Values]:
    """Exact match on each test set, and whether each rewrite flips."""
    flipped = flips(by_tone(rows[STRESS], SCORE), SCORE)
    return {name: scores(some) for name, some in rows.items() if name != STRESS} | {
        FLIPS: {(row["id"], row["tone"]): (float(flip), row["group"]) for _, row, flip in flipped}
    }


def _averaged(runs: Sequence[Values]) -> Values:
    shared = [key for key in runs[0] if all(key in run for run in runs)]
    return {key: (fmean(run[key][0] for run in runs), runs[0][key][1]) for key in shared}


def _mean(run: Values) -> float:
    return fmean(value for value, _ in run.values())


def _means(seeds: Mapping[int, Mapping[str, Values]]) -> dict[str, Any]:
    found = {}
    for name in next(iter(seeds.values())):
        runs = [run[name] for run in seeds.values()]
        values, groups = zip(*_averaged(runs).values(), strict=True)
        found[name] = {**grouped_mean(values, groups), "seeds": list(map(_mean, runs))}
    return found


def _differences(
    ours: Mapping[int, Mapping[str, Values]], theirs: Mapping[int, Mapping[str, Values]]
) -> dict[str, Any]:
    """Paired by question and by seed, over the seeds that both have."""
    seeds, found = [seed for seed in ours if seed in theirs], {}
    for name in ours[seeds[0]]:
        gaps = [_minus(ours[seed][name], theirs[seed][name]) for seed in seeds]
        values, groups = zip(*_averaged(gaps).values(), strict=True)
        # Training is a second source of chance, which resampling the questions cannot see.
        seed_error = stdev(map(_mean, gaps)) / len(seeds) ** 0.5 if len(seeds) > 1 else 0.0
        change = paired_change(values, groups, other_error=seed_error)
        found[name] = {**change, "detectable": detectable_change(change), "seeds": len(seeds)}
    return found


def _minus(first: Values, second: Values) -> Values:
    return {key: (x - second[key][0], group) for key, (x, group) in first.items() if key in second}


def _spread(runs: Sequence[Mapping[str, Sequence[Record]]]) -> dict[str, Any]:
    """The worst emotion of each test set that has them, and the stress test's worst tone."""
    found = {}
    for name in runs[0]:
        by, parts = "tone" if name == STRESS else "emotion", defaultdict(list)
        for row in (row for run in runs for row in run[name]):
            if row.get(by) not in (None, "original", "closed_book"):
                parts[row[by]].append(row[SCORE])
        if means := {label: fmean(values) for label, values in parts.items()}:
            worst = min(means, key=means.__getitem__)
            found[name] = {
                "worst": worst,
                "score": means[worst],
                "gap": max(means.values()) - means[worst],
            }
    return found
