"""The (table, black box) pairs that the benchmarks run on, trained once and kept on disk."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.special import logit

from aid_nb.core.rows import Array
from aid_nb.core.tasks import TASKS
from aid_nb.experiments.tasks import Benchmark, make_task, split_by_patient
from benchmarks.tables import TABLES, widened
from benchmarks.vendors import VENDORS

CACHE = Path(os.environ.get("AID_NB_BENCH_CACHE", Path(__file__).parents[1] / ".bench_cache"))
SEEDS = (0, 1, 2)
ALERT_THRESHOLD = 0.1  # where missed alerts are counted on pairs that have no threshold of their own


@dataclass(frozen=True)
class Pair:
    table: str
    black_box: str
    group: str
    pool_size: int = 50_000
    rationale_size: int | None = None  # a limit on every method's columns; otherwise each does as it likes
    alerting: float | None = None  # the share of patients at or above the threshold; otherwise that is 0.5
    width: int | None = None  # simulated labs fill the table up to this many columns
    seed: int = 0  # of the split and the vendor
    kept_aside: bool = False  # never used to design or tune the method: it shows whether a lead carries over

    @property
    def seeds(self) -> tuple[int, ...]:
        """Those of the runs."""
        return SEEDS[:2] if self.group == "vendors" else SEEDS


def _vendor(table: str, kind: str, alerting: float | None, width: int | None = None) -> Pair:
    return Pair(table, kind, "vendors", 5000 if width else 10_000, alerting=alerting, width=width)


def _aside(pair: Pair, seed: int = 0) -> Pair:
    return replace(pair, kept_aside=True, seed=seed)


PAIRS = {
    "xor": Pair("xor", "mlp", "named"),
    "additive": Pair("additive", "mlp", "named"),
    "fusion": Pair("fusion", "mlp", "named"),
    "adult": Pair("adult", "boosting", "named"),
    "diabetes": Pair("diabetes", "forest", "named"),
    "nhds-20": Pair("nhds", "mlp", "codes", rationale_size=20),
    "nhds-all": Pair("nhds", "mlp", "codes"),
    "adult-mlp": Pair("adult", "mlp", "crossed"),
    "adult-forest-small": Pair("adult", "forest", "crossed", pool_size=2000),
    "diabetes-boosting": Pair("diabetes", "boosting", "crossed"),
    "diabetes-logistic-small": Pair("diabetes", "logistic", "crossed", pool_size=2000),
    "stays-mlp": Pair("stays", "mlp", "crossed"),
    "stays-svm-small": Pair("stays", "svm", "crossed", pool_size=2000),
    "cohort-boosting": Pair("cohort", "boosting", "crossed"),
    "stays-logistic": _vendor("stays, 90 codes", "logistic", 0.1),
    "diabetes-points": _vendor("diabetes", "points", 0.1),
    "adult-points": _vendor("adult", "points", 0.02),
    "diabetes-tree": _vendor("diabetes", "tree", 0.2),
    "adult-tree": _vendor("adult", "tree", 0.1),
    "adult-three-way": _vendor("adult", "three-way", 0.2),
    "stays-12-targets": _vendor("stays, 12 targets", "mlp", 0.1),
    "stays-30-targets": _vendor("stays, 30 targets", "mlp", 0.02),
    "diabetes-10-classes": _vendor("diabetes, 10 classes", "classes", None),
    "diabetes-400": _vendor("diabetes", "boosting on 10", 0.2, width=400),
    "adult-2000": _vendor("adult", "mlp on 10", 0.1, width=2000),
    "adult-svm-small": _aside(Pair("adult", "svm", "crossed", pool_size=2000)),
    "diabetes-mlp": _aside(Pair("diabetes", "mlp", "crossed")),
    "stays-boosting": _aside(Pair("stays", "boosting", "crossed")),
    "cohort-forest-small": _aside(Pair("cohort", "forest", "crossed", pool_size=2000)),
    "stays-logistic-b": _aside(_vendor("stays, 60 codes", "logistic", 0.02), seed=1),
    "stays-points": _aside(_vendor("stays", "points", 0.2), seed=1),
    "stays-tree": _aside(_vendor("stays", "tree", 0.1), seed=1),
    "diabetes-three-way": _aside(_vendor("diabetes", "three-way", 0.1), seed=1),
    "stays-12-targets-b": _aside(_vendor("stays, 12 targets", "mlp", 0.2), seed=1),
    "adult-10-classes": _aside(_vendor("adult, 10 classes", "classes", None), seed=1),
    "adult-400": _aside(_vendor("adult", "mlp on 10", 0.02, width=400), seed=1),
    "diabetes-2000": _aside(_vendor("diabetes", "boosting on 10", 0.2, width=2000), seed=1),
}
DEVELOPMENT = [name for name, pair in PAIRS.items() if not pair.kept_aside]


@dataclass(frozen=True, repr=False)
class Job(Benchmark):
    """A benchmark with the user's thresholds, and the columns that its vendor reads."""

    threshold: tuple[float, ...] | None = None  # one for each target
    reads: tuple[str, ...] | None = None  # None for a black box that was trained on every column
    exclusive: bool = False

    @property
    def task(self) -> str:
        return "multiclass" if self.exclusive else super().task


def store(value: object, path: Path) -> None:
    """Write a cache entry whole or not at all, so that an interrupted run can resume."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    joblib.dump(value, partial)
    partial.replace(path)


def threshold_for(risks: Array, alerting: float) -> float:
    """Midway between two risks that occur, with as near as can be to a share `alerting` above it."""
    levels, counts = np.unique(risks.round(12), return_counts=True)
    above = 1 - np.cumsum(counts)[:-1] / len(risks)
    step = np.abs(above - alerting).argmin()
    return float(levels[step : step + 2].mean())


def make_job(name: str, pair: Pair) -> Job:
    if pair.group != "vendors":
        return Job(**vars(make_task(pair.table, pair.black_box, pair.seed, pair.pool_size)))
    data, sizes = TABLES[pair.table](), [20_000, 10_000]
    if pair.width:
        data, sizes = widened(data, pair.width, pair.seed), [8000, 5000]
    y = pd.DataFrame(data.y)
    train, test, rest = split_by_patient(y.index if data.groups is None else data.groups, sizes, pair.seed)
    vendor = VENDORS[pair.black_box](pair.table, data.X.take(train), y.take(train), pair.seed)
    parts = [table.take(rows) for table in (data.X, y) for rows in (rest[: pair.pool_size], test)]
    facts = {"reads": tuple(vendor.reads), "exclusive": pair.black_box == "classes"}
    job = Job(name, vendor, *parts, 500, y.index[train], **facts)
    if pair.alerting is None:
        return job
    return replace(job, threshold=tuple(threshold_for(each, pair.alerting) for each in job.risks(job.pool).T))


def load_pair(name: str) -> tuple[Job, Array]:
    """The job, and its black box's risks on the test rows. The seed of a run changes neither."""
    pair = PAIRS[name]
    recipe = (pair.table, pair.black_box, pair.group, pair.pool_size, pair.alerting, pair.width, pair.seed)
    path = CACHE / "jobs" / f"{' '.join(map(str, recipe))}.joblib"
    if not path.exists():
        job = make_job(name, pair)
        store((job, job.risks(job.test)), path)
    return joblib.load(path)


def random_queries(task: Benchmark, seed: int) -> pd.DataFrame:
    """The rows that a peer learns from."""
    return task.pool.iloc[np.random.default_rng(seed).choice(len(task.pool), task.budget, replace=False)]


def log_odds(risks: Array, floor: float | Array = 1e-12) -> Array:
    return logit(np.clip(risks, floor, 1 - floor))


def fidelity(truth: Array, risks: Array, job: Job | None = None) -> dict[str, float]:
    """How far a surrogate's risks are from the black box's, pooled over rows and targets.

    Decisions are taken as `job` takes them; without one, each risk is compared with 0.5.
    """
    task, own = (TASKS[job.task], job.threshold) if job else (TASKS["multilabel"], None)
    thresholds, alert = np.array(own or 0.5), np.array(own or ALERT_THRESHOLD)
    return {
        "disagreement": float(np.mean(task.decide(truth, thresholds) != task.decide(risks, thresholds))),
        "risk_error": float(np.mean(task.risk_errors(truth, risks))),
        "missed_alerts": np.nan if task.exclusive else float(np.mean((risks < alert)[truth >= alert])),
    }
