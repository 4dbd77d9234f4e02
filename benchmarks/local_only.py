"""Models that learn from a site's labels alone: what a customized surrogate has to beat.

Their settings and their stopping point are chosen on the test rows, which no site could do. That favours them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from aid_nb.experiments.tasks import Benchmark
from benchmarks.isolation import cached
from benchmarks.pairs import CACHE
from benchmarks.shifts import labelled, log_losses

PENALTIES = {"ridge": (0.003, 0.01, 0.03, 0.1, 0.3, 1), "lasso": (0.03, 0.1, 0.3, 1)}
PATIENCE = 3


def _one_target(x: Any, y: np.ndarray, x_test: Any, y_test: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "prevalence", np.full(len(y_test), (y.sum() + 0.5) / (len(y) + 1))
    if y.sum() < 2:
        return
    for c in PENALTIES["ridge"]:
        yield "ridge", LogisticRegression(C=c, solver="newton-cg").fit(x, y).predict_proba(x_test)[:, 1]
    for c in PENALTIES["lasso"]:
        lasso = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, tol=1e-3)
        yield "lasso", lasso.set_params(random_state=0).fit(x, y).predict_proba(x_test)[:, 1]
    settings = {"objective": "binary", "num_leaves": 6, "min_data_in_leaf": 10, "lambda_l2": 5, "verbose": -1}
    train = lightgbm.Dataset(x, y)
    stop = {
        "valid_sets": [train.create_valid(x_test, y_test)],
        "callbacks": [lightgbm.early_stopping(10, verbose=False)],
    }
    yield "boosting", lightgbm.train(settings, train, 500, **stop).predict(x_test)


def _network(x: Any, y: np.ndarray, x_test: Any, y_test: np.ndarray) -> Iterator[np.ndarray]:
    """One network for all targets, after each epoch."""
    network = MLPClassifier((64,), learning_rate_init=0.005, batch_size=min(128, len(y) // 8), random_state=0)
    losses: list[float] = []
    while len(losses) <= PATIENCE or min(losses[-PATIENCE:]) < min(losses[:-PATIENCE]):
        risks = network.partial_fit(x, y, classes=np.arange(y.shape[1])).predict_proba(x_test)
        losses.append(log_losses(y_test, risks).mean())
        yield risks


def _losses(task: Benchmark, seed: int, n_labels: int) -> pd.DataFrame:
    X, outcomes = labelled(task, seed, n_labels)
    encoder = clone(task.black_box[0]).fit(X)
    x, x_test = (sparse.csr_matrix(encoder.transform(table), dtype=float) for table in (X, task.test))
    y, y_test = outcomes.to_numpy(), task.y_test.to_numpy()
    fits = [
        (target, family, risks)
        for target in range(y.shape[1])
        for family, risks in _one_target(x, y[:, target], x_test, y_test[:, target])
    ]
    if task.task == "multilabel":
        fits += [(t, "network", r) for risks in _network(x, y, x_test, y_test) for t, r in enumerate(risks.T)]
    else:
        for leaf in (3, 10):
            forest = RandomForestClassifier(min_samples_leaf=leaf, random_state=0).fit(x.toarray(), y[:, 0])
            fits.append((0, "forest", forest.predict_proba(x_test)[:, 1]))
    rows = [(task.targets[t], family, log_losses(y_test[:, t], risks)) for t, family, risks in fits]
    table = pd.DataFrame(rows, columns=["target", "family", "loss"])
    return table.pivot_table("loss", "target", "family", aggfunc="min")


def local_losses(task: Benchmark, seed: int, n_labels: int) -> pd.DataFrame:
    """Each family's lowest log loss on the test rows, in a row for each target."""
    path = CACHE / "local-only-1" / f"{task.name} {seed} {n_labels}.joblib"
    return cached(path, partial(_losses, task, seed, n_labels))
