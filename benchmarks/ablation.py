"""What each part of the default buys: the same pairs and budgets, with one part taken out at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from aid_nb import optimization
from aid_nb.method import projection, teachers
from aid_nb.method.basis import varying_columns
from aid_nb.method.training_data import TrainingData
from aid_nb.optimization import PairwiseFitter
from benchmarks import results
from benchmarks.fidelity import distil
from benchmarks.pairs import fidelity, load_pair

NAMES = ["xor", "additive", "adult", "adult-forest-small", "diabetes-boosting", "stays-svm-small", "nhds-20"]
SEED = 0


class Recorder:
    """The default fitter, which keeps its evidence so that every variant learns from the same answers."""

    def fit(self, evidence: TrainingData) -> Any:
        self.evidence = evidence
        return PairwiseFitter().fit(evidence)


def strongest_columns(schema: Any, lesson: Any, size: int, seed: int) -> Any:
    columns = varying_columns(schema)
    (draft,) = projection.project(schema, columns, lesson, steps=40, seed=seed)
    return np.sort(columns[np.argsort(-draft.importances(schema))[:size]])


def variants(name: str) -> Iterator[tuple[str, Any, Any]]:
    """Each variant's name, the black box's answers on the test rows, and the variant's risks there."""
    task, truth = load_pair(name)
    run, recorder = partial(distil, name, task, SEED, task.budget), Recorder()
    yield "default", truth, run(surrogate=recorder).risks(task.test)
    evidence, schema = recorder.evidence, recorder.evidence.schema
    test, teacher = schema.encode(task.test), teachers.fit_teacher(evidence)

    def refit(given: TrainingData = evidence, teacher: Any = teacher) -> Any:
        with patch.object(optimization, "fit_teacher", return_value=teacher):
            return expit(PairwiseFitter().fit(given).scores(schema, test))

    yield "random queries", truth, run(sampler="random").risks(task.test)
    for variant, module, part, stand_in in [
        ("no teacher", optimization, "can_learn", lambda _: False),
        ("no pairs", projection, "RANK", 0),
        ("no crossovers", optimization, "practice_rows", lambda pool, _: pool),
        ("no weight on decisions", optimization, "SHARPNESS", 1.0),
        ("strongest columns", optimization, "choose_columns", strongest_columns),
    ]:
        with patch.object(module, part, stand_in):
            yield variant, truth, refit()
    yield "paper's form", truth, run(surrogate="paper", sampler="random").risks(task.test)
    yield "teacher itself", truth, expit(teacher.margins(test))

    whole = replace(evidence, pool=schema.encode(task.pool), probabilities=task.risks(task.pool))
    with patch.object(optimization, "can_learn", lambda _: False):
        yield "every answer", truth, refit(replace(whole, asked=whole.pool))


def coarse_replies(name: str) -> Iterator[tuple[str, Any, Any]]:
    """The same for a black box that gives decisions only."""
    task, truth = load_pair(name)
    deciding = replace(task, black_box=lambda rows: task.risks(rows) >= 0.5)
    run = partial(distil, name, deciding, SEED, task.budget)
    yield "decisions as bounds", truth, run().risks(task.test)
    with patch("aid_nb.method.training_data.FAR_MARGIN", 0):
        yield "decisions as numbers", truth, run().risks(task.test)


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    rows = [
        {"pair": name, "variant": variant} | fidelity(truth, risks)
        for name in (["adult"] if quick else NAMES)
        for variant, truth, risks in [*variants(name), *coarse_replies(name)]
    ]
    results.save("ablation", rows, settings={"seed": SEED}, quick=quick)
