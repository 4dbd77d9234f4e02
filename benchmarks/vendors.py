"""Stand-ins for the kinds of model that hospitals buy. Each knows which columns it reads."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from aid_nb.core.rows import Array
from aid_nb.experiments.tasks import make_encoder, train_black_box
from benchmarks.tables import TELLING_PANELS, lab_name

# For each column, the points that reaching a cut point, or having a label, adds.
Card = dict[str, dict[Any, int]]
CARDS: dict[str, Card] = {
    "diabetes": {
        "time_in_hospital": {3: 1, 7: 1, 14: 2},
        "admission_type": {"Emergency": 2, "Urgent": 1},
        "number_inpatient": {1: 2, 3: 2},
        "number_emergency": {1: 2},
        "num_lab_procedures": {45: 1, 70: 1},
        "num_medications": {12: 1, 21: 1},
    },
    "adult": {
        "age": {28: 2, 36: 1, 62: -1},
        "education-num": {10: 1, 13: 2, 15: 1},
        "marital-status": {"Married-civ-spouse": 4},
        "capital-gain": {5000: 5},
        "hours-per-week": {35: 1, 45: 1},
        "occupation": {"Exec-managerial": 1, "Prof-specialty": 1, "Other-service": -1},
    },
    "stays": {
        "age": {45: 1, 65: 1, 80: 1},
        "admission type": {"emergency": 1, "urgent": 1},
        "hospital beds": {"500 or more": 1},
        "Transfusion of packed cells (px 9904)": {1: 3},
        "Pneumonia, organism unspecified (dx 486)": {1: 2},
        "Venous catheterization, not elsewhere classified (px 3893)": {1: 4},
        "Hypopotassemia (dx 2768)": {1: 1},
    },
}
# Real columns that the vendors below read; the first three are numbers.
READ = {
    "adult": ["age", "education-num", "hours-per-week", "marital-status", "occupation", "sex"],
    "diabetes": ["num_lab_procedures", "num_medications", "time_in_hospital", "number_inpatient", "age"],
}


@dataclass(frozen=True)
class Vendor:
    """A model that is sent whole records, and looks at the columns `reads`."""

    reads: list[str]
    model: Any

    def predict_proba(self, rows: pd.DataFrame) -> Array:
        return self.model.predict_proba(rows[self.reads])


def trained(kind: str, X: pd.DataFrame, y: Any, seed: int, reads: Sequence[str] | None = None) -> Vendor:
    reads = list(X if reads is None else reads)
    return Vendor(reads, train_black_box(X[reads], y, kind, seed))


def logistic(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """A logistic regression on a random five sixths of the columns."""
    return trained("logistic", X, y, seed, X.sample(frac=5 / 6, axis=1, random_state=seed).columns)


def point_total(rows: pd.DataFrame, card: Card) -> Array:
    total = np.zeros((len(rows), 1))
    for column, items in card.items():
        for item, points in items.items():
            has = rows[column].isin([item]) if isinstance(item, str) else rows[column] >= item
            total[has.to_numpy(bool)] += points
    return total


def points(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """A made-up score card, whose total is turned into a risk by a logistic curve fitted to the outcome."""
    total = FunctionTransformer(partial(point_total, card=CARDS[table]))
    return Vendor(list(CARDS[table]), make_pipeline(total, LogisticRegression()).fit(X, np.ravel(y)))


def tree(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """A tree of depth 5. It is grown again on the columns that it splits on, until it uses all that it gets."""
    encoder = make_encoder(X).set_params(verbose_feature_names_out="{feature_name}")
    classifier = DecisionTreeClassifier(max_depth=5, min_samples_leaf=100, random_state=seed)
    model = make_pipeline(encoder, classifier).fit(X, np.ravel(y))
    used = encoder.get_feature_names_out()[classifier.feature_importances_ > 0]
    reads = [name for name in X if any(each == name or each.startswith(f"{name}_") for each in used)]
    return Vendor(reads, model) if len(reads) == X.shape[1] else tree(table, X[reads], y, seed)


@dataclass(frozen=True)
class WithProduct:
    """A logistic regression, plus the product of some standardised columns."""

    linear: Any
    moments: pd.DataFrame

    def predict_proba(self, rows: pd.DataFrame) -> Array:
        z = (rows[self.moments.columns] - self.moments.loc["mean"]) / self.moments.loc["std"]
        risks = expit(self.linear.decision_function(rows) + z.clip(-2.5, 2.5).prod(axis=1).to_numpy())
        return np.column_stack([1 - risks, risks])


def three_way(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    linear = trained("logistic", X, y, seed, READ[table])
    return Vendor(linear.reads, WithProduct(linear.model, X[READ[table][:3]].agg(["mean", "std"])))


def ten_columns(kind: str, table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """A model of four real columns and one simulated test from each of six panels."""
    labs = [lab_name(panel, panel) for panel in range(TELLING_PANELS)]
    return trained(kind, X, y, seed, READ[table][:4] + labs)


def network(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """Trained for ten epochs: with many rare targets, stopping on accuracy would stop after the first."""
    model = make_pipeline(make_encoder(X), MLPClassifier((100, 100), max_iter=10, random_state=seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return Vendor(list(X), model.fit(X, np.squeeze(np.asarray(y))))


def classifier(table: str, X: pd.DataFrame, y: Any, seed: int) -> Vendor:
    """A network for classes, which `y` gives as a column of flags each."""
    return trained("mlp", X, np.argmax(y, axis=1), seed)


VENDORS: dict[str, Callable[[str, pd.DataFrame, Any, int], Vendor]] = {
    "logistic": logistic,
    "points": points,
    "tree": tree,
    "three-way": three_way,
    "boosting on 10": partial(ten_columns, "boosting"),
    "mlp on 10": partial(ten_columns, "mlp"),
    "mlp": network,
    "classes": classifier,
}
