"""How far rationales agree across seeds, and whether planted features are found.

The runs are those of the fidelity benchmark, and come from its cache when they are there.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from aid_nb.data.cohort import RATIONALES
from benchmarks import results
from benchmarks.fidelity import our_figures
from benchmarks.pairs import PAIRS, load_pair

PLANTED = {
    "xor": {"xor": ["x1", "x2"]},
    "additive": {"additive": ["x1", "x2", "x3", "x4"]},
    "fusion": {"xor": ["x1", "x2"], "additive": ["x3", "x4", "x5", "x6"]},
    "cohort": {"death": RATIONALES["death"]},
}
TOP = 5


def overlap(first: pd.Series, second: pd.Series) -> dict[str, float]:
    """Agreement of two rationales, each given as shares of importance by feature, largest first."""
    both = pd.concat([first, second], axis=1)
    top = first.index[:TOP].intersection(second.index[:TOP])
    return {
        "features": both.notna().all(axis=1).mean(),
        "top_features": len(top) / min(TOP, max(len(first), len(second))),
        "importance": both.fillna(0).min(axis=1).sum(),
    }


def shares(name: str, seed: int, target: str) -> pd.Series:
    rationale = our_figures(name, seed)["rationale"]
    importance = rationale[rationale.target == target].set_index("feature").importance
    return importance.sort_values(ascending=False) / importance.sum()


def overlaps(name: str) -> Iterator[dict[str, Any]]:
    task, _ = load_pair(name)
    for target in task.targets:
        rationales = [shares(name, seed, target) for seed in PAIRS[name].seeds]
        agreement = pd.DataFrame([overlap(*two) for two in combinations(rationales, 2)]).mean()
        sizes = {"columns": task.pool.shape[1], "size": np.mean([len(each) for each in rationales])}
        yield {"pair": name, "target": target} | sizes | agreement.to_dict()


def planted(name: str) -> Iterator[dict[str, Any]]:
    task, truth = load_pair(name)
    order = np.random.default_rng(0).permutation(len(task.test))
    for target, features in PLANTED.get(PAIRS[name].table, {}).items():
        for feature in features:
            shuffled = task.risks(task.test.assign(**{feature: task.test[feature].array[order]}))
            moved = ((shuffled >= 0.5) != (truth >= 0.5))[:, task.targets.index(target)].mean()
            for seed in PAIRS[name].seeds:
                ranks = shares(name, seed, target).rank(ascending=False)
                run = {"pair": name, "target": target, "feature": feature, "seed": seed}
                yield run | {"decisions_moved": moved, "rank": ranks.get(feature), "planted": len(features)}


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    names = ["xor"] if quick else list(PAIRS)
    for topic, measure in (("rationale_overlap", overlaps), ("rationale_planted", planted)):
        rows = [row for name in names for row in measure(name)]
        results.save(topic, rows, settings={"top": TOP}, quick=quick)
