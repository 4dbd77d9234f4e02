"""The peers: regressors fitted to the log-odds of randomly chosen queries.

Each gets what a careful user would give it, decided by cross-validation on its own queries: its penalty or
size, how far the log-odds are clipped, and whether it keeps every column or the best few by one of three rankings.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, Ridge, lars_path_gram, orthogonal_mp_gram
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from aid_nb.core.rows import Array
from aid_nb.data.codes import is_code_table, to_matrix
from benchmarks.pairs import log_odds

FLOORS = (1e-2, 1e-3, 1e-6)  # risks are clipped to [floor, 1 - floor]
MIDDLE_FLOOR = FLOORS[1]
SIZES = (5, 10, 20)  # the numbers of columns that are tried on a wider table, besides all of them
FOLDS = KFold(4)


class Design:
    """The queried rows and the test rows, both as they came and as numbers."""

    def __init__(self, asked: pd.DataFrame, test: pd.DataFrame):
        self.tables = asked, test
        if is_code_table(asked):
            self.matrices = [sparse.csc_matrix(to_matrix(table), dtype=float) for table in self.tables]
            self.owners = np.arange(asked.shape[1])
            return
        encoder = ColumnTransformer([(name, self._encoder(asked[name]), [name]) for name in asked])
        self.matrices = [encoder.fit_transform(asked), encoder.transform(test)]
        spans = [encoder.output_indices_[name] for name in asked]
        self.owners = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])

    @staticmethod
    def _encoder(column: pd.Series) -> Any:
        if column.dtype.kind in "if" and column.nunique() > 2:
            return make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
        return OneHotEncoder(
            drop="if_binary", min_frequency=2, handle_unknown="infrequent_if_exist", sparse_output=False
        )

    def encoded(self, columns: Array) -> list[Any]:
        kept = [matrix[:, np.isin(self.owners, columns)] for matrix in self.matrices]
        return [part.toarray() if sparse.issparse(part) and len(columns) < 100 else part for part in kept]

    def raw(self, columns: Array) -> list[Any]:
        if sparse.issparse(self.matrices[0]):
            return self.encoded(columns)
        return [table.iloc[:, columns] for table in self.tables]


def lightgbm(**settings: Any) -> LGBMRegressor:
    return LGBMRegressor(**{"min_child_samples": 5, "n_jobs": 1, "verbose": -1} | settings)


# Quick models of each family, with which the clipping and the columns are chosen.
PROBES: dict[str, Callable[[], Any]] = {
    "linear": lambda: Ridge(alpha=2),
    "trees": lambda: lightgbm(n_estimators=100, learning_rate=0.2, num_leaves=8, importance_type="gain"),
}


def rankings(design: Design, y: Array, limit: int, rows: Any = slice(None)) -> list[Array]:
    """The best `limit` columns by boosting's gain, by the lasso's order of entry, and by forward selection."""
    X, y = design.matrices[0][rows], y[rows]
    gain = np.bincount(design.owners, PROBES["trees"]().fit(X, y).feature_importances_)
    Z = StandardScaler().fit_transform(X.toarray() if sparse.issparse(X) else X)
    gram, moments, steps = Z.T @ Z, Z.T @ (y - y.mean()), min(Z.shape[1], 5 * limit)
    lasso = lars_path_gram(moments, gram, n_samples=len(y), max_iter=steps, method="lasso")[2]
    forward = orthogonal_mp_gram(gram, moments, n_nonzero_coefs=steps, return_path=True)
    orders = [np.argsort(-gain)]
    for path in (lasso, forward):
        entry = np.where(path.any(axis=1), (path != 0).argmax(axis=1), path.shape[1])
        orders.append(pd.unique(design.owners[np.argsort(entry, kind="stable")]))
    return [order[:limit] for order in orders]


@dataclass(frozen=True)
class Plan:
    """One target's columns and clipping."""

    columns: Array
    floor: float


def helpful_columns(design: Design, risks: Array, probe: str) -> Array:
    """Every column, or the top of a ranking. Each fold ranks anew, since a ranking that saw it would look too good."""
    y, everything = log_odds(risks, MIDDLE_FLOOR), np.arange(design.tables[0].shape[1])

    def candidates(rows: Any) -> list[Array]:
        orders = rankings(design, y, max(SIZES), rows)
        return [everything, *(np.sort(order[:size]) for order in orders for size in SIZES)]

    def error(columns: Array, train: Array, test: Array) -> float:
        X = design.matrices[0][:, np.isin(design.owners, columns)]
        return np.sum((expit(PROBES[probe]().fit(X[train], y[train]).predict(X[test])) - risks[test]) ** 2)

    errors = [[error(each, train, test) for each in candidates(train)] for train, test in FOLDS.split(y)]
    best = np.sum(errors, axis=0).argmin()
    return candidates(slice(None))[best] if best else everything


def _held_out(design: Design, columns: Array, y: Array, probe: str) -> Array:
    return cross_val_predict(PROBES[probe](), design.encoded(columns)[0], y, cv=FOLDS)


def make_plan(design: Design, risks: Array, limit: int | None, probe: str) -> Plan:
    def error(plan: Plan) -> float:
        return np.mean(
            (expit(_held_out(design, plan.columns, log_odds(risks, plan.floor), probe)) - risks) ** 2
        )

    columns = np.arange(design.tables[0].shape[1])
    if limit is not None and len(columns) > limit:
        candidates = map(np.sort, rankings(design, log_odds(risks, MIDDLE_FLOOR), limit))
        columns = min(candidates, key=lambda ranked: error(Plan(ranked, MIDDLE_FLOOR)))
    elif len(columns) > max(SIZES) and not is_code_table(design.tables[0]):  # codes have a pair for each way
        columns = helpful_columns(design, risks, probe)
    return min((Plan(columns, floor) for floor in FLOORS), key=error)


@dataclass(frozen=True)
class Scale:
    """What is regressed: each target's own log-odds or, with a `class_floor`, centred log-probabilities."""

    exclusive: bool = False
    class_floor: float | None = None

    def scores(self, answers: Array, plans: list[Plan]) -> Array:
        if self.class_floor is None:
            return log_odds(answers, np.array([plan.floor for plan in plans]))
        logs = np.log(answers.clip(self.class_floor))
        return logs - logs.mean(axis=1, keepdims=True)

    def risks(self, scores: Array) -> Array:
        if self.class_floor is not None:
            return softmax(scores, axis=1)
        risks = expit(scores)
        return risks / risks.sum(axis=1, keepdims=True) if self.exclusive else risks


def class_scale(design: Design, answers: Array, plans: list[Plan], probe: str) -> Scale:
    def error(scale: Scale) -> float:
        parts = zip(plans, scale.scores(answers, plans).T, strict=True)
        scores = np.column_stack([_held_out(design, plan.columns, y, probe) for plan, y in parts])
        return np.mean((scale.risks(scores) - answers) ** 2)

    return min((Scale(True, floor) for floor in (None, *FLOORS)), key=error)


@dataclass(frozen=True)
class Peer:
    make: Callable[[int], Any]  # from a seed to an unfitted regressor
    probe: str
    transparent: bool = True
    takes_raw_columns: bool = False
    shares_targets: bool = False  # one model for all targets, when they have the same columns
    limit: int | None = None  # of columns, whatever cross-validation says


def _search(model: Any, grid: dict[str, Any], cv: Any = 5) -> GridSearchCV:
    return GridSearchCV(model, grid, cv=cv, scoring="neg_mean_squared_error")


def _tree(seed: int) -> Any:
    grid = {"min_samples_leaf": [1, 3, 8], "max_leaf_nodes": [16, 64, None]}
    return _search(DecisionTreeRegressor(random_state=seed), grid)


def _boosting(seed: int) -> Any:
    model = lightgbm(n_estimators=400, learning_rate=0.06, subsample=0.7, subsample_freq=1, random_state=seed)
    return _search(model, {"num_leaves": [4, 16]}, ShuffleSplit(1, test_size=0.25, random_state=seed))


def _network(seed: int) -> Any:
    model = MLPRegressor(hidden_layer_sizes=(64, 32), solver="lbfgs", max_iter=200, random_state=seed)
    search = _search(model, {"alpha": [0.1, 1, 5]}, ShuffleSplit(1, test_size=0.25, random_state=seed))
    return TransformedTargetRegressor(search, transformer=StandardScaler())


def _ebm(**settings: Any) -> Peer:
    def make(seed: int) -> Any:
        return ExplainableBoostingRegressor(random_state=seed, n_jobs=1, **settings)

    return Peer(make, "trees", takes_raw_columns=True)


PEERS = {
    "ridge": Peer(lambda seed: _search(Ridge(), {"alpha": np.logspace(-2, 2.5, 10)}), "linear"),
    "sparse linear": Peer(lambda seed: LassoCV(alphas=20, cv=4, tol=1e-3), "linear"),
    "tree": Peer(_tree, "trees"),
    "LightGBM": Peer(_boosting, "trees", transparent=False),
    "MLP": Peer(_network, "linear", transparent=False, shares_targets=True),
    "EBM, 2 bags": _ebm(outer_bags=2, max_rounds=3000),
    "EBM, default": _ebm(),
}
# The paper's limit, which also makes the default fit affordable on wide tables.
PEERS |= {f"{name}, 20 columns": replace(PEERS[name], limit=20) for name in ("EBM, 2 bags", "EBM, default")}
