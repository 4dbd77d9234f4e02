"""Two real shifts between a vendor's patients and a site's, trained and distilled once and kept on disk."""

from functools import partial

import numpy as np
import pandas as pd

import aid_nb as aid
from aid_nb.data.codes import is_code_table, take_patients
from aid_nb.data.datasets import load_diabetes, load_nhds
from aid_nb.experiments.tasks import TASKS, Benchmark, split_by_patient, train_black_box
from benchmarks.isolation import cached, package_fingerprint
from benchmarks.pairs import CACHE

SHIFTS = {"nhds": "South and West to Northeast", "diabetes": "under 70 to 70 and over"}
N_TEST = 10_000


def take(X: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    return take_patients(X, positions) if is_code_table(X) else X.take(positions)


def _make_shift(name: str) -> Benchmark:
    if name == "nhds":
        data = load_nhds()
        vendors, local = data.context.region.isin(["South", "West"]), data.context.region == "Northeast"
    else:
        data = load_diabetes()
        local = data.X.age.isin(["[70-80)", "[80-90)", "[90-100)"])
        vendors = ~data.groups.isin(data.groups[local])  # a patient who turned 70 belongs to the site alone
    y, recipe, local = pd.DataFrame(data.y), TASKS[name], np.flatnonzero(local)
    patients = np.asarray(y.index if data.groups is None else data.groups)
    train = np.random.default_rng(0).permutation(np.flatnonzero(vendors))[: recipe.n_train]
    test, pool = (local[part] for part in split_by_patient(patients[local], [N_TEST]))
    black_box = train_black_box(take(data.X, train), y.iloc[train], recipe.black_box)
    tables = take(data.X, pool), take(data.X, test), y.iloc[pool], y.iloc[test]
    return Benchmark(name, black_box, *tables, recipe.budget, y.index[train])


def load_shift(name: str) -> Benchmark:
    """The vendor's model, with a pool and test rows that are both the site's."""
    return cached(CACHE / "shifts" / f"{name}.joblib", partial(_make_shift, name))


def load_surrogate(task: Benchmark, rationale_size: int | None = 20) -> aid.Surrogate:
    """The vendor's model distilled on the site's pool, with default settings."""
    options = {"rationale_size": rationale_size, "task": task.task, "targets": task.targets}
    path = CACHE / f"ours-{package_fingerprint()}" / f"shift {task.name} {rationale_size}.joblib"
    return cached(path, partial(aid.distill, task.black_box, task.pool, task.budget, **options))


def labelled(task: Benchmark, seed: int, n_labels: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Random rows of the pool, and their outcomes. For one seed, each sample holds the smaller ones."""
    rows = np.random.default_rng(seed).permutation(len(task.pool))[:n_labels]
    return take(task.pool, rows), task.y_pool.iloc[rows]


def log_losses(y: pd.DataFrame | np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Each target's mean log loss."""
    risks = np.clip(risks, 1e-6, 1 - 1e-6)
    return -np.log(np.where(y, risks, 1 - risks)).mean(axis=0)
