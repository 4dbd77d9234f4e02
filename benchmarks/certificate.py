"""How often the certificate's bounds fall below the truth, over many simulated hospitals.

Each draw is a new table from a known population and a whole call to `distill`. Only the surrogate and the sampler
are replaced, by quick ones that punish a careless holdout. Each case also tries a shortcut that should fail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import aid_nb as aid
from aid_nb.core.rows import Array
from aid_nb.distillation.certificate import certify
from aid_nb.distillation.history import History
from aid_nb.method.forms import Form
from aid_nb.method.posteriors import Posterior
from benchmarks import results

BUDGET = 400
POPULATION = np.random.default_rng(0).standard_normal((20_000, 3))


@dataclass(frozen=True)
class Memoriser(Form):
    """A linear surrogate that also remembers the answer for every patient that it was shown."""

    weights: Array
    seen: pd.DataFrame  # log-odds, by a record's first value

    @classmethod
    def fit(cls, posterior: Posterior) -> "Memoriser":
        x, log_odds = posterior.data.asked, posterior.data.margins + posterior.data.offsets
        weights = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), log_odds)[0]
        return cls(weights, pd.DataFrame(log_odds).groupby(x[:, 0]).first())

    def scores(self, schema: Any, values: Array) -> Array:
        scores, places = (
            self.weights[0] + values @ self.weights[1:],
            self.seen.index.get_indexer(values[:, 0]),
        )
        scores[places >= 0] = self.seen.to_numpy()[places[places >= 0]]
        return scores

    def columns(self, target: int) -> Array:
        return np.arange(len(self.weights) - 1)

    def intercept(self, target: int) -> float:
        return float(self.weights[0, target])

    def contributions(self, schema: Any, values: Array, target: int) -> Array:
        """The linear terms, with whatever is remembered put on the first column."""
        terms = values * self.weights[1:, target]
        terms[:, 0] += self.scores(schema, values)[:, target] - self.intercept(target) - terms.sum(axis=1)
        return terms


class HardestFirst:
    """A random batch, then the records nearest to the surrogate's threshold."""

    def rounds(self, n_queries: int) -> list[int]:
        return [n_queries // 4, n_queries - n_queries // 4]

    def choose(self, posterior: Posterior, candidates: Array, n: int, rng: np.random.Generator) -> Array:
        return np.argsort(np.abs(Memoriser.fit(posterior).scores(None, candidates)).min(axis=1))[:n]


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


def equal_weights(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """A holdout of reserved patients, each as likely as any other however many stays they have."""
    return _certify(case, model, X[History(model, X).reserve, :3], rng)


def new_patients(case: "Case", model: aid.Surrogate, X: Array, rng: np.random.Generator) -> Array:
    """The bound for the table's other records, read as one for new patients."""
    return model.certificate_.upper_bound.to_numpy()


@dataclass(frozen=True)
class Case:
    shortcut: Callable[..., Array]
    draws: int = 1000
    targets: int = 1
    intercept: float = 0.0
    scale: int = 1  # of the table and the budget
    patients: int = 900
    stays: Any = 1  # of each patient in the population
    drift: float = 0.0  # between the stays of a patient
    has_id: bool = False
    shared: bool = False  # patients fall into patterns, some common and most rare

    def black_box(self, rows: Array) -> Array:
        ripples = np.sin(np.outer(rows[:, 1] + rows[:, 2], 5 + np.arange(self.targets)))
        return expit(self.intercept + 2 * rows[:, :1] + 1.5 * ripples)

    def truth(self, model: aid.Surrogate, rows: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Each target's share of disagreements, of missed alerts and of alerts among `rows`."""
        alerts, shares = self.black_box(rows) >= 0.5, weights / weights.sum()
        wrong = alerts != (model.risks(rows) >= 0.5)
        return shares @ wrong, shares @ (wrong & alerts) / (shares @ alerts), shares @ alerts

    def draw(self, seed: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        shares = 1 / np.arange(1, len(POPULATION) + 1) if self.shared else np.ones(len(POPULATION))
        shares /= shares.sum()
        stays = np.broadcast_to(self.stays, len(POPULATION))
        drawn = rng.choice(len(POPULATION), self.scale * self.patients, p=shares)
        X = np.column_stack([POPULATION[drawn], np.arange(len(drawn))]).repeat(stays[drawn], axis=0)
        X[:, 1] += self.drift * rng.standard_normal(len(X)) if self.drift else 0
        X = X if self.has_id else X[:, :3]
        model = aid.distill(
            self.black_box,
            X,
            self.scale * BUDGET,
            surrogate=SimpleNamespace(fit=Memoriser.fit),
            sampler=HardestFirst(),
            task="multilabel" if self.targets > 1 else "binary",
            id_column=3 if self.has_id else None,
            random_state=seed,
            progress=False,
        )
        certificate, truth = model.certificate_, self.truth(model, POPULATION, shares * stays)
        new_rate = truth[0]
        if self.shortcut is new_patients:  # there the claim itself is about the table
            others = np.delete(X, History(model, X).answers("training").rows, axis=0)
            truth = self.truth(model, others, np.ones(len(others)))
        rate, missed, alerts = truth
        return {
            "holdout": certificate.n[0],
            "alerts": alerts.mean(),
            "unsampled": certificate.unsampled[0],
            "true_rate": rate.mean(),
            "bound": certificate.upper_bound_joint.mean(),
            "fails": (certificate.upper_bound_joint < rate).any(),  # with one target, the plain bound
            "missed_alerts_fails": (certificate.missed_upper_bound < missed)[0],
            "shortcut_fails": (self.shortcut(self, model, X, rng) < new_rate).any(),
        }


NEARNESS = 1 / np.abs(POPULATION[:, 0])  # to the threshold, where the surrogate errs most
CASES = {
    "after active sampling": Case(leftovers),
    # These two come near 5%, so they take more draws to measure.
    "each row 3 times": Case(other_rows, patients=450, stays=3, draws=4000),
    "each row 6 times, with id_column": Case(other_rows, patients=450, stays=6, has_id=True, draws=4000),
    "each row 6 times": Case(other_rows, patients=450, stays=6),
    "patterns that patients share": Case(leftovers, shared=True),
    "a rare outcome": Case(normal_bound, intercept=-4.5, scale=4),  # a smaller holdout could never fail
    "11 targets at once": Case(separate_bounds, targets=11),
    "frequent patients are harder, with id_column": Case(
        equal_weights, patients=3000, stays=np.where(NEARNESS > 8, 12, 1), has_id=True, draws=2000
    ),
    "a long tail of stays, with id_column": Case(
        equal_weights, patients=1500, stays=np.ceil(NEARNESS / 2).clip(max=60).astype(int), has_id=True
    ),
    "150 patients of 12 stays": Case(new_patients, patients=150, stays=12, drift=0.05),
    "a fifth of the patients 6 times": Case(
        new_patients, patients=450, stays=np.resize([6, 1, 1, 1, 1], 20_000)
    ),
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
