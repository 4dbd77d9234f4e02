"""Disagreement as one size grows while the vendor stays the same: targets, unread columns, and queries.

A method that switches between algorithms by size would show a cliff here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from aid_nb.core.rows import Array
from benchmarks import results
from benchmarks.fidelity import distil, timed
from benchmarks.isolation import our_run, side_by_side
from benchmarks.pairs import Job, fidelity, load_pair, threshold_for

ALERTING = 0.1  # in the sweep of targets


@dataclass(frozen=True)
class FirstTargets:
    vendor: Any
    count: int

    def predict_proba(self, rows: pd.DataFrame) -> Array:
        return self.vendor.predict_proba(rows)[:, : self.count]


def with_targets(job: Job, count: int) -> Job:
    job = replace(job, black_box=FirstTargets(job.black_box, count), y_test=job.y_test.iloc[:, :count])
    return replace(job, threshold=tuple(threshold_for(each, ALERTING) for each in job.risks(job.pool).T))


def with_unread_columns(job: Job, count: int) -> Job:
    spare = job.pool.columns.drop(list(job.reads))[count:]
    return replace(job, pool=job.pool.drop(columns=spare), test=job.test.drop(columns=spare))


def with_budget(job: Job, budget: int) -> Job:
    return replace(job, budget=budget)


@dataclass(frozen=True)
class Sweep:
    pair: str
    resize: Callable[[Job, int], Job]
    sizes: tuple[int, ...]


SWEEPS = {
    "targets": Sweep("stays-30-targets", with_targets, (1, 4, 7, 8, 9, 12, 20, 30)),
    "unread columns": Sweep("adult-2000", with_unread_columns, (25, 50, 100, 200, 280, 320, 400, 800, 1990)),
    "queries": Sweep("adult", with_budget, (100, 200, 500, 1000, 2000, 2800, 3200, 4000)),
}


def run_size(name: str, size: int) -> dict[str, Any]:
    sweep = SWEEPS[name]
    job = sweep.resize(load_pair(sweep.pair)[0], size)
    model, seconds = timed(lambda: distil(sweep.pair, job, 0, job.budget))
    truth, risks = job.risks(job.test), model.risks(job.test)

    def disagreement(count: int) -> float | None:
        first = replace(job, threshold=job.threshold and job.threshold[:count])
        scored = fidelity(truth[:, :count], risks[:, :count], first)
        return scored["disagreement"] if count <= len(job.targets) else None

    return {
        "sweep": name,
        "pair": sweep.pair,
        "size": size,
        "disagreement": disagreement(len(job.targets)),
        "first_target": disagreement(1),
        "first_four": disagreement(4),
        "cpu_seconds": seconds,
    }


if __name__ == "__main__":
    parser = results.arguments(__doc__)
    parser.add_argument("--processes", type=int, default=1, help="how many runs go on at once")
    options = parser.parse_args()
    last = 1 if options.quick else None
    calls = [(run_size, name, size) for name, sweep in SWEEPS.items() for size in sweep.sizes[:last]]
    rows = side_by_side(our_run, calls, options.processes)
    results.save("sweeps", rows, settings={"alerting": ALERTING}, quick=options.quick)
