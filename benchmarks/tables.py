"""Tables and outcomes beyond those of `aid_nb.experiments.tasks`: wider ones, many targets, and classes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from aid_nb.core.rows import Array
from aid_nb.data.datasets import Dataset, load_adult, load_diabetes, load_nhds
from aid_nb.experiments.tasks import TASKS

PANEL_SIZE, TELLING_PANELS = 8, 6
# The first ICD-9 code of each run of codes, and the group of diagnoses that it starts.
CHAPTERS = {
    1: "other", 140: "neoplasm", 240: "other", 250: "diabetes", 251: "other", 390: "circulatory",
    460: "respiratory", 520: "digestive", 580: "genitourinary", 630: "other", 710: "musculoskeletal",
    740: "other", 780: "symptoms", 800: "injury",
}  # fmt: skip


def discharges(n_codes: int, n_targets: int = 1) -> Dataset:
    """NHDS's 8 facts and `n_codes` codes. The targets: a long stay, death, ten diseases, then rarer codes."""
    nhds = load_nhds(n_codes + max(n_targets - 12, 0))
    facts, codes = nhds.context.copy(), nhds.X.sparse.to_dense()
    long_stay = (facts.pop("days of care") > 4).rename("long stay")
    y = pd.concat([long_stay, nhds.y, codes.iloc[:, n_codes:]], axis=1).iloc[:, :n_targets]
    return Dataset(facts.join(codes.iloc[:, :n_codes]), y.astype(int))


def diagnoses() -> Dataset:
    """Diabetes-130, with the group of the main diagnosis as ten classes."""
    data = load_diabetes()
    codes = pd.to_numeric(data.X.diag_1, errors="coerce").fillna(1)  # V and E codes are "other"
    groups = np.array(list(CHAPTERS.values()))[np.searchsorted(list(CHAPTERS), codes, side="right") - 1]
    return Dataset(data.X.drop(columns="diag_1"), pd.get_dummies(groups, dtype=int), data.groups)


def occupations() -> Dataset:
    """The census, with the nine commonest occupations and the rest as ten classes."""
    X = load_adult().X
    job = X.pop("occupation")
    job = job.where(job.isin(job.value_counts().index[:9]), "other")
    return Dataset(X, pd.get_dummies(job, dtype=int))


def lab_name(panel: int, test: int = 0) -> str:
    return f"simulated lab {panel + 1}.{test + 1}"


def simulated_labs(ill: Array, n_columns: int, seed: int) -> pd.DataFrame:
    """Panels of eight tests. A panel's tests move together, and all move a little with one unseen severity.

    In the first panels, `ill` patients are shifted or more spread out. Every other test is skewed. Asking for
    more columns leaves the earlier ones as they were.
    """
    rng = np.random.default_rng(seed)
    severity, columns = rng.normal(size=len(ill)), {}
    for panel in range(-(-n_columns // PANEL_SIZE)):
        factor = 0.4 * severity + 0.9 * rng.normal(size=len(ill))
        if panel < TELLING_PANELS:
            factor = factor * (1 + 0.6 * ill * (panel % 2)) + 0.7 * ill * (panel % 3 != 1)
        for test, loading in enumerate(rng.uniform(0.5, 0.9, PANEL_SIZE)):
            z = loading * factor + np.sqrt(1 - loading**2) * rng.normal(size=len(ill))
            columns[lab_name(panel, test)] = (np.exp(z / 2) if test % 2 else 10 + z).round(2)
    return pd.DataFrame(columns).iloc[:, :n_columns]


def widened(data: Dataset, width: int, seed: int, rows: int = 18_000) -> Dataset:
    """The first rows of a real table, filled up to `width` columns with simulated labs, in a random order."""
    X, y = data.X.iloc[:rows], data.y.iloc[:rows]
    X = X.join(simulated_labs(y.to_numpy(), width - X.shape[1], seed).set_axis(X.index))
    groups = None if data.groups is None else data.groups.iloc[:rows]
    return Dataset(X.sample(frac=1, axis=1, random_state=seed), y, groups)


MANY_TARGETS: dict[str, Callable[[], Dataset]] = {
    "stays, 12 targets": partial(discharges, 40, 12),
    "stays, 30 targets": partial(discharges, 40, 30),
    "diabetes, 10 classes": diagnoses,
    "adult, 10 classes": occupations,
}
TABLES = {name: recipe.load for name, recipe in TASKS.items()} | MANY_TARGETS
TABLES |= {f"stays, {count} codes": partial(discharges, count) for count in (60, 90)}
