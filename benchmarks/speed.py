"""Time of `distill`, `predict_proba` and `explain` beside EBM's `fit`, `predict` and `eval_terms`, on one thread.

Fits are timed in processor time and cached; ours are the runs of the fidelity benchmark.
"""

import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np

from benchmarks import results
from benchmarks.fidelity import distil, our_figures, timed
from benchmarks.isolation import cached
from benchmarks.pairs import load_pair, log_odds, random_queries
from benchmarks.peer_fits import cache_path, cpu_limit
from benchmarks.peers import MIDDLE_FLOOR, PEERS, Design, Plan, make_plan


class Fit(NamedTuple):
    pair: str
    peer: str
    every_column: bool  # otherwise the peer chooses its columns first, and that is part of its time


SCORED = [Fit("adult", "EBM, default", True), Fit("diabetes", "EBM, default, 20 columns", False)]
FITS = [
    *SCORED,
    *(Fit(pair, "EBM, 2 bags", True) for pair in ("adult", "diabetes", "diabetes-400")),
    *(Fit(pair, "EBM, 2 bags", False) for pair in ("diabetes-400", "adult-2000")),
]
STEPS = {"predict_proba": "predict", "explain": "eval_terms"}  # ours, and EBM's
SIZES, FIRST_SIZE = (1, 1000, 100_000), 1000
REPEATS, PROCESSES, CPU_LIMIT = 15, 3, 240
FRESH_PROCESS = """
import sys, time
start = time.perf_counter()
import pandas, {library}
model, rows = {library}.load(sys.argv[1]), pandas.read_pickle(sys.argv[2])
loaded = time.perf_counter()
model.{step}(rows)
print(time.perf_counter() - loaded, time.perf_counter() - start)
"""


def _fit_ebm(fit: Fit) -> tuple[Any, float]:
    task, peer = load_pair(fit.pair)[0], PEERS[fit.peer]
    asked = random_queries(task, seed=0)
    answers = task.risks(asked)[:, 0]

    def choose_and_fit() -> Any:
        plan = Plan(np.arange(asked.shape[1]), MIDDLE_FLOOR)
        if not fit.every_column:
            plan = make_plan(Design(asked, asked), answers, peer.limit, peer.probe)
        return peer.make(0).fit(asked.iloc[:, plan.columns], log_odds(answers, plan.floor))

    try:
        with cpu_limit(CPU_LIMIT):
            return timed(choose_and_fit)
    except TimeoutError:
        return None, CPU_LIMIT


def fitted_ebm(fit: Fit) -> tuple[Any, float]:
    """The model, or None if it was stopped, and its seconds."""
    return cached(cache_path(fit.pair, 0, f"timed {fit} within {CPU_LIMIT}"), partial(_fit_ebm, fit))


def fitting(fit: Fit) -> dict[str, Any]:
    (ebm, theirs), ours = fitted_ebm(fit), our_figures(fit.pair, 0)
    times = {"ours_seconds": ours["cpu_seconds"], "ebm_seconds": theirs, "stopped": ebm is None}
    return fit._asdict() | {"step": "distill", "when": "fit", "rows": ours["budget"]} | times


def best_time(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=REPEATS))


def first_call(library: str, save: Callable[[Path], Any], step: str, rows: Any) -> Any:
    """Seconds in a new process: for the first call alone, and with importing and loading the model."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "model"), Path(folder, "rows")
        save(files[0])
        rows.to_pickle(files[1])
        command = [sys.executable, "-c", FRESH_PROCESS.format(library=library, step=step), *files]
        runs = [subprocess.check_output(command).split() for _ in range(PROCESSES)]
    return np.array(runs, float).min(axis=0)


def scoring(fit: Fit) -> Iterator[dict[str, Any]]:
    task, ebm = load_pair(fit.pair)[0], fitted_ebm(fit)[0]
    model = distil(fit.pair, task, 0, task.budget)
    for size in SIZES:
        rows = task.test.iloc[np.arange(size) % len(task.test)].reset_index(drop=True)
        chosen = rows[ebm.feature_names_in_]
        for step, theirs in STEPS.items():
            calls = partial(getattr(model, step), rows), partial(getattr(ebm, theirs), chosen)
            times = {"later call": tuple(map(best_time, calls))}
            if size == FIRST_SIZE:
                sides = (
                    first_call("aid_nb", model.save, step, rows),
                    first_call("joblib", partial(joblib.dump, ebm), theirs, chosen),
                )
                times["first call"], times["import, load and call"] = zip(*sides, strict=True)
            for when, (ours, peer) in times.items():
                case = {"step": step, "when": when, "rows": size}
                yield fit._asdict() | case | {"ours_seconds": ours, "ebm_seconds": peer, "stopped": False}


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    warnings.filterwarnings("ignore", "Missing values detected")  # EBM's note about its plots
    fits, scored = ([Fit("adult", "EBM, 2 bags", True)],) * 2 if quick else (FITS, SCORED)
    rows = [*map(fitting, fits), *(row for fit in scored for row in scoring(fit))]
    settings = {"repeats": REPEATS, "processes": PROCESSES, "cpu_limit": CPU_LIMIT}
    results.save("speed", rows, settings=settings, packages=["interpret-core"], quick=quick)
