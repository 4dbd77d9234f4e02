"""Distance to the black box's exact Shapley values: our surrogate's, and shap's with 1,000 times the queries.

Values are in log-odds against one fixed background. To explain 1,000 patients, shap may send 1,000 times our
queries in all, which is our whole budget for each patient. Its explainers are sized to spend just that.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import shap

from aid_nb.core.rows import Array
from aid_nb.experiments.tasks import Benchmark
from benchmarks import results
from benchmarks.fidelity import distil
from benchmarks.isolation import cached
from benchmarks.pairs import CACHE, SEEDS, load_pair, log_odds

NAMES = ("xor", "additive", "adult", "adult-mlp")  # narrow enough to enumerate every coalition
BACKGROUND, SAMPLE, PATIENTS, QUERY_RATIO = 100, 20, 1000, 1000


class Game:
    """The black box as shap needs it: numbers in, log-odds out. It counts the rows that it is sent."""

    def __init__(self, task: Benchmark, sample: int):
        table = pd.concat([task.pool.iloc[:BACKGROUND], task.test.iloc[:sample]])
        factors = [pd.factorize(table[name], use_na_sentinel=False) for name in table]
        coded = np.column_stack([codes for codes, _ in factors]).astype(float)
        self.levels = {name: levels for name, (_, levels) in zip(table, factors, strict=True)}
        self.background, self.patients = coded[:BACKGROUND], coded[BACKGROUND:]
        self.task, self.queries = task, 0

    def __call__(self, coded: Array) -> Array:
        self.queries += len(coded)
        columns = zip(self.levels.items(), coded.astype(int).T, strict=True)
        rows = pd.DataFrame({name: levels[codes] for (name, levels), codes in columns})
        return log_odds(self.task.risks(rows)[:, 0])

    def some_background(self, size: int, seed: int) -> Array:
        return self.background[np.random.default_rng(seed).permutation(BACKGROUND)[:size]]


def exact(game: Game) -> Array:
    masker = shap.maskers.Independent(game.background, max_samples=BACKGROUND)
    return shap.ExactExplainer(game, masker)(game.patients, silent=True).values


def explainers(game: Game, seed: int) -> Iterator[tuple[str, int, Callable[[int], Array]]]:
    """Each explainer's name, a first size, and its values as a function of a size that its cost grows with."""
    width = game.patients.shape[1]

    def permutation(size: int, passes: int) -> Array:
        explainer = shap.PermutationExplainer(game, game.some_background(size, seed), seed=seed)
        return explainer(game.patients, max_evals=passes * (2 * width + 1), silent=True).values

    def kernel(size: int, coalitions: int) -> Array:
        explainer = shap.KernelExplainer(game, game.some_background(size, seed))
        return explainer.shap_values(game.patients, nsamples=coalitions, l1_reg=False, silent=True)

    def sampling(size: int) -> Array:
        explainer = shap.SamplingExplainer(game, game.background)
        first_round = max(2, size // (2 * width) * 2)  # half, before the rest goes where the variance is
        return explainer.shap_values(
            game.patients, nsamples=2 * size, min_samples_per_feature=first_round, silent=True
        )

    for passes in (1, 2):
        yield f"permutation, {passes} pass(es)", 10, lambda size, passes=passes: permutation(size, passes)
    for count in (2 * width, 4 * width, 8 * width):
        yield f"kernel, {count} coalitions", 5, lambda size, count=count: kernel(size, count)
    yield "sampling", 200, sampling


def shap_runs(game: Game, seed: int, allowance: int) -> Iterator[tuple[str, float, Array]]:
    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global generator)
    for method, size, explain in explainers(game, seed):
        game.queries = 0
        explain(size)
        size = round(size * allowance * len(game.patients) / game.queries)
        game.queries = 0
        values = explain(max(size, 1))
        yield f"shap {method}", game.queries / len(game.patients) * PATIENTS, values


def references(name: str, seeds: tuple[int, ...], sample: int) -> tuple[Array, dict[int, list[Any]]]:
    """The exact values, and shap's runs for each seed. Neither depends on our code, so both are cached."""
    task, _ = load_pair(name)
    game, allowance = Game(task, sample), QUERY_RATIO * task.budget // PATIENTS
    return cached(
        CACHE / "shapley" / f"{name} {seeds} {sample} {allowance}.joblib",
        lambda: (exact(game), {seed: list(shap_runs(game, seed, allowance)) for seed in seeds}),
    )


def measure(name: str, seeds: tuple[int, ...], sample: int) -> Iterator[dict[str, Any]]:
    task, _ = load_pair(name)
    truth, peers = references(name, seeds, sample)
    for seed in seeds:
        model = distil(name, task, seed, task.budget)
        why = model.explain(task.test.iloc[:sample], background=task.pool.iloc[:BACKGROUND])
        ours = pd.DataFrame(why.values, columns=why.feature_names).reindex(
            columns=task.test.columns, fill_value=0
        )
        for method, queries, values in [("aid_nb", task.budget, ours.to_numpy()), *peers[seed]]:
            run = {"pair": name, "method": method, "seed": seed, "queries": queries}
            yield run | {"error": np.abs(values - truth).mean(), "mean_value": np.abs(truth).mean()}


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    warnings.filterwarnings("ignore", "Linear regression equation is singular")  # the kernel's smallest sizes
    names, seeds, sample = (["adult"], SEEDS[:1], 2) if quick else (NAMES, SEEDS, SAMPLE)
    rows = [row for name in names for row in measure(name, seeds, sample)]
    settings = {"background": BACKGROUND, "sample": sample, "patients": PATIENTS, "query_ratio": QUERY_RATIO}
    results.save("shapley", rows, settings=settings, packages=["shap"], quick=quick)
