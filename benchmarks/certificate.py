"""How often the certificate's bounds fall below the truth, over many simulated hospitals.

Each draw is a new table from a known population and a whole call to `distill`. Only the surrogate and the sampler
are replaced, by quick ones that punish a careless holdout. Each case also tries a shortcut that should fail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import aid_nb as aid
from aid_nb.core.rows import Array
from aid_nb.distillation.certificate import certify
from aid_nb.distillation.history import History
from aid_nb.method.training_data import TrainingData
from benchmarks import results

ROWS, BUDGET = 900, 400
POPULATION = np.random.default_rng(0).standard_normal((20_000, 3))


@dataclass(frozen=True)
class Memoriser:
    """A linear surrogate that is also exactly right on every record that it was shown."""

    weights: Array
    seen: pd.DataFrame  # log-odds, by a record's first value

    @classmethod
    def fit(cls, evidence: TrainingData) -> "Memoriser":
        x, log_odds = evidence.asked, evidence.margins + evidence.offsets
        weights = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), log_odds)[0]
        return cls(weights, pd.DataFrame(log_odds, x[:, 0]))

    def scores(self, schema: Any, values: Array) -> Array:
        scores, places = (
            self.weights[0] + values @ self.weights[1:],
            self.seen.index.get_indexer(values[:, 0]),
        )
        scores[places >= 0] = self.seen.to_numpy()[places[places >= 0]]
        return scores


class HardestFirst:
    """A random batch, then the records nearest to the surrogate's threshold."""

    def rounds(self, n_queries: int) -> list[int]:
        return [n_queries // 4, n_queries - n_queries // 4]

    def choose(self, evidence: TrainingData, candidates: Array, n: int, rng: np.random.Generator) -> Array:
        return np.argsort(np.abs(Memoriser.fit(evidence).scores(None, candidates)).min(axis=1))[:n]


def _certify(case: "Case", model: aid.Surrogate, rows: Array, rng: np.random.Generator) -> Array:
    rows = rng.permutation(rows)[: model.certificate_.n[0]]
    return certify(case.black_box(rows), model.risks(rows)).upper_bound.to_numpy()


def leftovers(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """A holdout from the rows that the sampler passed over."""
    history = History(model, X)
    return _certify(case, model, X[np.setdiff1d(history.plan.others, history.answers("training").rows)], rng)


def other_rows(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """A holdout of rows that were not trained on, though their copies may have been."""
    return _certify(case, model, np.delete(X[:, :3], History(model, X).answers("training").rows, axis=0), rng)


def normal_bound(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """The usual normal approximation, on the real holdout."""
    rate, n = model.certificate_.rate, model.certificate_.n
    return (rate + ndtri(0.95) * np.sqrt(rate * (1 - rate) / n)).to_numpy()


def separate_bounds(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """Each target's own bound, read as if all held at once."""
    return model.certificate_.upper_bound.to_numpy()


@dataclass(frozen=True)
class Case:
    shortcut: Callable[..., Array]
    draws: int = 1000
    targets: int = 1
    intercept: float = 0.0
    scale: int = 1  # of the table and the budget
    copies: int = 1  # of each patient's row
    copied: float = 1.0  # the share of patients who have copies
    has_id: bool = False
    shared: bool = False  # patients fall into patterns, some common and most rare

    def black_box(self, rows: Array) -> Array:
        ripples = np.sin(np.outer(rows[:, 1] + rows[:, 2], 5 + np.arange(self.targets)))
        return expit(self.intercept + 2 * rows[:, :1] + 1.5 * ripples)

    def draw(self, seed: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        shares = 1 / np.arange(1, len(POPULATION) + 1) if self.shared else np.ones(len(POPULATION))
        shares /= shares.sum()
        patients = POPULATION[rng.choice(len(POPULATION), self.scale * ROWS // min(self.copies, 2), p=shares)]
        X = np.column_stack([patients, np.arange(len(patients))]) if self.has_id else patients
        X = X.repeat(np.where(np.arange(len(X)) < self.copied * len(X), self.copies, 1), axis=0)
        model = aid.distill(
            self.black_box,
            X,
            self.scale * BUDGET,
            surrogate=Memoriser,
            sampler=HardestFirst(),
            task="multilabel" if self.targets > 1 else "binary",
            id_column=3 if self.has_id else None,
            random_state=seed,
            progress=False,
        )
        alerts, certificate = self.black_box(POPULATION) >= 0.5, model.certificate_
        wrong = alerts != (model.risks(POPULATION) >= 0.5)
        rate, missed = shares @ wrong, shares @ (wrong & alerts) / (shares @ alerts)
        return {
            "holdout": certificate.n[0],
            "alerts": (shares @ alerts).mean(),
            "true_rate": rate.mean(),
            "bound": certificate.upper_bound_joint.mean(),
            "fails": (certificate.upper_bound_joint < rate).any(),  # with one target, the plain bound
            "missed_alerts_fails": (certificate.missed_upper_bound < missed)[0],
            "shortcut_fails": (self.shortcut(self, model, X, rng) < rate).any(),
        }


CASES = {
    "after active sampling": Case(leftovers),
    # These two come near 5%, so they take more draws to measure.
    "each row 3 times": Case(other_rows, copies=3, draws=4000),
    "each row 6 times, with id_column": Case(other_rows, copies=6, has_id=True, draws=4000),
    "each row 6 times": Case(other_rows, copies=6),
    "patterns that patients share": Case(leftovers, shared=True),
    "a rare outcome": Case(normal_bound, intercept=-4.5, scale=4),  # a smaller holdout could never fail
    "11 targets at once": Case(separate_bounds, targets=11),
    "a fifth of the rows 6 times": Case(other_rows, copies=6, copied=0.2),  # outside the guarantee
}


def simulate(name: str, draws: int) -> dict[str, Any]:
    """A case's means over `draws` hospitals."""
    case = CASES[name]
    means = pd.DataFrame([case.draw(seed) for seed in range(draws)]).mean()
    return {"case": name, "draws": draws, **means, "shortcut": case.shortcut.__name__}


def main() -> None:
    quick = results.arguments(__doc__).parse_args().quick
    rows = [simulate(name, 30 if quick else case.draws) for name, case in CASES.items()]
    results.save("certificate", rows, settings={"budget": BUDGET, "population": len(POPULATION)}, quick=quick)


if __name__ == "__main__":
    main()
