"""Time and peak memory of `distill` at the usual size, and at ten times it in each direction.

Each case runs in a process of its own and is cached. Running some cases replaces just their stored rows.
"""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

import aid_nb as aid
from aid_nb.core.rows import Array, Rows, take
from aid_nb.data.cohort import simulate_cohort
from benchmarks import results
from benchmarks.isolation import PACKAGE, our_run, side_by_side
from benchmarks.pairs import fidelity

CODES_PER_PATIENT, TEST_ROWS = 10, 5000


@dataclass(frozen=True)
class Case:
    data: str
    pool: int
    columns: int
    targets: int
    budget: int


CODES = Case("codes", pool=100_000, columns=1000, targets=10, budget=2500)
TABLE = Case("table", pool=100_000, columns=36, targets=3, budget=500)  # the simulated cohort
CASES = {
    "codes": CODES,
    "codes-pool": replace(CODES, pool=1_000_000),
    "codes-columns": replace(CODES, columns=10_000),
    "codes-targets": replace(CODES, targets=100),
    "codes-budget": replace(CODES, budget=25_000),
    "table": TABLE,
    "table-pool": replace(TABLE, pool=1_000_000),
    "table-budget": replace(TABLE, budget=5000),
}
QUICK = {"codes": Case("codes", 3000, 200, 2, 200), "table": replace(TABLE, pool=2000, budget=100)}


def simulate(case: Case) -> tuple[Rows, Callable[[Rows], Array]]:
    """The pool and test rows, and a black box. Codes follow a power law and feed a small random network."""
    n = case.pool + TEST_ROWS
    if case.data == "table":
        return simulate_cohort(n)[:2]
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(10, case.columns + 10)
    codes = rng.choice(case.columns, n * CODES_PER_PATIENT, p=frequency / frequency.sum()).astype(np.int32)
    starts = np.arange(0, len(codes) + 1, CODES_PER_PATIENT, dtype=np.int32)
    X = sparse.csr_array((np.ones(len(codes), bool), codes, starts), shape=(n, case.columns))
    X.sum_duplicates()
    first = rng.normal(size=(case.columns, 16)) * (rng.random((case.columns, 16)) < 0.1)
    first *= 2 / (1 + np.arange(case.columns)[:, None] / 20)  # common codes weigh most
    second = rng.normal(size=(16, case.targets))
    return X.astype(np.float32), lambda rows: expit(np.tanh(rows @ first) @ second - 2)


def measure(case: Case) -> dict[str, Any]:
    X, black_box = simulate(case)
    pool, test = take(X, slice(case.pool)), take(X, slice(case.pool, None))
    del X
    start, cpu_start = time.perf_counter(), time.process_time()
    model = aid.distill(black_box, pool, case.budget, task="multilabel")
    cost = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}
    truth = black_box(test)
    quality = {
        "disagreement": fidelity(truth, model.risks(test))["disagreement"],
        "always_no": fidelity(truth, 0 * truth)["disagreement"],
    }
    return asdict(case) | cost | {"peak_mb": results.peak_megabytes()} | quality


def figures(case: Case) -> dict[str, Any]:
    return our_run(measure, case, preload=PACKAGE)


if __name__ == "__main__":
    parser = results.arguments(__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--processes", type=int, default=1, help="how many cases go on at once")
    options = parser.parse_args()
    chosen = QUICK if options.quick else {name: CASES[name] for name in options.cases}
    earlier = not options.quick and (results.FOLDER / "growth.json").exists()
    rows = {row["case"]: row for row in results.load("growth").to_dict("records")} if earlier else {}
    measured = side_by_side(figures, zip(chosen.values(), strict=True), options.processes)
    rows |= {name: {"case": name} | row for name, row in zip(chosen, measured, strict=True)}
    settings = {"codes_per_patient": CODES_PER_PATIENT}
    results.save(
        "growth", [rows[name] for name in CASES if name in rows], settings=settings, quick=options.quick
    )
