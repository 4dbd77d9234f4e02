"""The (table, black box) pairs that the benchmarks run on, trained once and kept on disk."""

import os
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.special import logit

from aid_nb.core.rows import Array
from aid_nb.experiments.tasks import Task, make_task

CACHE = Path(os.environ.get("AID_NB_BENCH_CACHE", Path(__file__).parents[1] / ".bench_cache"))
SEEDS = (0, 1, 2)
ALERT_THRESHOLD = 0.1


@dataclass(frozen=True)
class Pair:
    table: str
    black_box: str
    group: str
    pool_size: int = 50_000
    rationale_size: int | None = 20


PAIRS = {
    "xor": Pair("xor", "mlp", "named"),
    "additive": Pair("additive", "mlp", "named"),
    "fusion": Pair("fusion", "mlp", "named"),
    "adult": Pair("adult", "boosting", "named"),
    "diabetes": Pair("diabetes", "forest", "named"),
    "nhds-20": Pair("nhds", "mlp", "codes"),
    "nhds-all": Pair("nhds", "mlp", "codes", rationale_size=None),
    "adult-mlp": Pair("adult", "mlp", "crossed"),
    "adult-forest-small": Pair("adult", "forest", "crossed", pool_size=2000),
    "diabetes-boosting": Pair("diabetes", "boosting", "crossed"),
    "diabetes-logistic-small": Pair("diabetes", "logistic", "crossed", pool_size=2000),
    "stays-mlp": Pair("stays", "mlp", "crossed"),
    "stays-svm-small": Pair("stays", "svm", "crossed", pool_size=2000),
    "cohort-boosting": Pair("cohort", "boosting", "crossed"),
    # Never used to design or tune the method: they show whether its lead carries over.
    "adult-svm-small": Pair("adult", "svm", "kept aside", pool_size=2000),
    "diabetes-mlp": Pair("diabetes", "mlp", "kept aside"),
    "stays-boosting": Pair("stays", "boosting", "kept aside"),
    "cohort-forest-small": Pair("cohort", "forest", "kept aside", pool_size=2000),
}
DEVELOPMENT = [name for name, pair in PAIRS.items() if pair.group != "kept aside"]


def store(value: object, path: Path) -> None:
    """Write a cache entry whole or not at all, so that an interrupted run can resume."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    joblib.dump(value, partial)
    partial.replace(path)


def load_pair(name: str) -> tuple[Task, Array]:
    """The task, and its black box's risks on the test rows. The seed of a run changes neither."""
    pair = PAIRS[name]
    path = CACHE / "tasks" / f"{pair.table}-{pair.black_box}-{pair.pool_size}.joblib"
    if not path.exists():
        task = make_task(pair.table, pair.black_box, pool_size=pair.pool_size)
        store((task, task.risks(task.test)), path)
    return joblib.load(path)


def random_queries(task: Task, seed: int) -> pd.DataFrame:
    """The rows that a peer learns from."""
    return task.pool.iloc[np.random.default_rng(seed).choice(len(task.pool), task.budget, replace=False)]


def log_odds(risks: Array, floor: float = 1e-12) -> Array:
    return logit(np.clip(risks, floor, 1 - floor))


def fidelity(truth: Array, risks: Array) -> dict[str, float]:
    """How far a surrogate's risks are from the black box's, pooled over rows and targets."""
    alerts = truth >= ALERT_THRESHOLD
    return {
        "disagreement": float(np.mean((truth >= 0.5) != (risks >= 0.5))),
        "risk_error": float(np.mean(np.abs(truth - risks))),
        "missed_alerts": float(np.mean(risks[alerts] < ALERT_THRESHOLD)),
    }
