"""What each part of the default buys: the same pairs and budgets, with one part taken out at a time."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from aid_nb.method.posteriors import Posterior
from aid_nb.method.projection import project
from aid_nb.method.teachers import TEACHERS
from aid_nb.method.training_data import TrainingData
from aid_nb.optimization import PairwiseFitter
from benchmarks import results
from benchmarks.fidelity import distil
from benchmarks.pairs import fidelity, load_pair

NAMES = ["xor", "additive", "adult", "adult-forest-small", "diabetes-boosting", "stays-svm-small", "nhds-20"]
SEED = 0


class Recorder:
    """The default fitter, which keeps its posterior so that every variant learns from the same answers."""

    def fit(self, posterior: Posterior) -> Any:
        self.posterior = posterior
        return PairwiseFitter().fit(posterior)


class ExactAnswers(TrainingData):
    """Training data in which no answer is a mere bound."""

    @property
    def sides(self) -> Any:
        return np.zeros(self.probabilities.shape, int)


class TeacherWithoutBounds:
    def fit(self, data: TrainingData, draft: bool = False) -> Posterior:
        given = {field.name: getattr(data, field.name) for field in fields(data)}
        return TEACHERS["auto"].fit(ExactAnswers(**given), draft)


def answers_only(posterior: Posterior, columns: Any, rng: Any) -> Any:
    return posterior.data.asked[:, columns], posterior.data.margins


def pool_only(posterior: Posterior, columns: Any, rng: Any) -> Any:
    return posterior.data.pool[:, columns], posterior.margins(posterior.data.pool)


def strongest_columns(schema: Any, labels: Any, columns: Any, size: int, seed: int) -> Any:
    (draft,) = project(schema, columns, labels, steps=40, seed=seed)
    return np.sort(columns[np.argsort(-draft.importances(schema))[:size]])


def variants(name: str) -> Iterator[tuple[str, Any, Any]]:
    """Each variant's name, the black box's answers on the test rows, and the variant's risks there."""
    task, truth = load_pair(name)
    run, recorder = partial(distil, name, task, SEED, task.budget), Recorder()
    yield "default", truth, run(surrogate=recorder).risks(task.test)
    posterior, schema = recorder.posterior, recorder.posterior.data.schema
    test = schema.encode(task.test)

    yield "random queries", truth, run(sampler="random").risks(task.test)
    for variant, fitter in {
        "no teacher": PairwiseFitter(label=answers_only),
        "no pairs": PairwiseFitter(rank=0),
        "no triples": PairwiseFitter(cubic=0),
        "no crossovers": PairwiseFitter(label=pool_only),
        "no weight on decisions": PairwiseFitter(sharpness=1),
        "strongest columns": PairwiseFitter(select=strongest_columns),
    }.items():
        yield variant, truth, expit(fitter.fit(posterior).scores(schema, test))
    yield "paper's form", truth, run(surrogate="paper", sampler="random").risks(task.test)
    yield "teacher itself", truth, expit(posterior.margins(test))

    pool = schema.encode(task.pool)
    whole = replace(posterior.data, pool=pool, asked=pool, probabilities=task.risks(task.pool))
    form = PairwiseFitter(label=lambda _, columns, rng: (pool[:, columns], whole.margins)).fit(posterior)
    yield "every answer", truth, expit(form.scores(schema, test))


def coarse_replies(name: str) -> Iterator[tuple[str, Any, Any]]:
    """The same for a black box that gives decisions only."""
    task, truth = load_pair(name)
    deciding = replace(task, black_box=lambda rows: task.risks(rows) >= 0.5)
    run = partial(distil, name, deciding, SEED, task.budget)
    yield "decisions as bounds", truth, run().risks(task.test)
    yield "decisions as numbers", truth, run(teacher=TeacherWithoutBounds()).risks(task.test)


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    rows = [
        {"pair": name, "variant": variant} | fidelity(truth, risks)
        for name in (["adult"] if quick else NAMES)
        for variant, truth, risks in [*variants(name), *coarse_replies(name)]
    ]
    results.save("ablation", rows, settings={"seed": SEED}, quick=quick)
