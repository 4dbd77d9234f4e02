"""How closely `distill` and its peers copy the same black boxes from the same number of queries.

Every run is cached in the folder named by AID_NB_BENCH_CACHE, so an interrupted benchmark resumes.
Results are stored only when no pair or side is left out.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import aid_nb as aid
from aid_nb.core.rows import Array
from aid_nb.method.teachers import TEACHERS
from benchmarks import results
from benchmarks.isolation import our_run, side_by_side
from benchmarks.pairs import ALERT_THRESHOLD, DEVELOPMENT, PAIRS, Job, Pair, fidelity, load_pair
from benchmarks.peer_fits import CPU_LIMITS, cache_path, peer_figures
from benchmarks.peers import PEERS
from benchmarks.tables import MANY_TARGETS

SAMPLERS = {"aid_nb": "auto", "aid_nb, random queries": "random"}


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the processor seconds that it took."""
    start = time.process_time()
    return call(), time.process_time() - start


def distil(name: str, task: Job, seed: int, budget: int, **options: Any) -> Any:
    """Our surrogate for a pair, on defaults, with every query spent on fitting as the peers' are."""
    settings = {"task": task.task, "targets": task.targets, "holdout": 0, "random_state": seed}
    if task.threshold:
        settings["threshold"] = list(task.threshold)
    if PAIRS[name].rationale_size:
        settings["rationale_size"] = PAIRS[name].rationale_size
    return aid.distill(task.black_box, task.pool, budget, **settings | options)


class RecordingTeacher:
    """The default teacher, which keeps the posterior that the surrogate was fitted to."""

    def __init__(self) -> None:
        self.teacher = TEACHERS["auto"]

    def fit(self, data: Any, *arguments: Any, **options: Any) -> Any:
        self.posterior = self.teacher.fit(data, *arguments, **options)
        return self.posterior

    def risks(self, rows: pd.DataFrame) -> Array:
        data = self.posterior.data
        return data.task.risks(self.posterior.margins(data.schema.encode(rows)) + data.offsets)


def measure(name: str, task: Job, truth: Array, seed: int, budget: int, **options: Any) -> dict[str, Any]:
    """One run's fidelity and cost, its teacher's disagreement, and where its importance went."""
    teacher = RecordingTeacher()
    model, seconds = timed(lambda: distil(name, task, seed, budget, teacher=teacher, **options))
    figures = {"cpu_seconds": seconds} | fidelity(truth, model.risks(task.test), task)
    figures["peak_mb"] = results.peak_megabytes()
    rationale = model.rationale()[["target", "feature", "importance"]]
    if task.reads and len(task.reads) < task.pool.shape[1]:
        unread = rationale.importance[~rationale.feature.isin(task.reads)]
        figures["unread_importance"] = unread.sum() / rationale.importance.sum()
    return figures | {
        "teacher_disagreement": fidelity(truth, teacher.risks(task.test), task)["disagreement"],
        "rationale_size": len(rationale) / len(task.targets),
        "rationale": rationale,
    }


def run_pair(name: str, seed: int, method: str, budget: int | None) -> dict[str, Any]:
    task, truth = load_pair(name)
    row = {"pair": name, "method": method, "seed": seed, "budget": budget or task.budget}
    return row | measure(name, task, truth, seed, row["budget"], sampler=SAMPLERS[method])


def our_figures(name: str, seed: int, method: str = "aid_nb", budget: int | None = None) -> dict[str, Any]:
    """By default, at the pair's own budget."""
    return our_run(run_pair, name, seed, method, budget)


def our_jobs(names: list[str]) -> list[tuple[Any, ...]]:
    """The default run with every seed. Then, with the first seed, fewer queries and random ones."""
    tables = [name for name in names if PAIRS[name].group != "codes"]
    quick = [name for name in tables if not PAIRS[name].width and PAIRS[name].table not in MANY_TARGETS]
    return [
        *sorted(((name, seed) for name in names for seed in PAIRS[name].seeds), key=lambda job: job[1]),
        *((name, 0, "aid_nb", 100) for name in tables),
        *((name, 0, "aid_nb, random queries") for name in quick),
        *((name, 0, "aid_nb", 250) for name in quick),
    ]


def describe(name: str) -> dict[str, Any]:
    """A pair's recipe and sizes, and how often a constant answer differs from its black box."""
    task, truth = load_pair(name)
    constant = np.broadcast_to(
        np.bincount(truth.argmax(axis=1)).argmax() == np.arange(truth.shape[1]), truth.shape
    )
    return vars(PAIRS[name]) | {
        "columns": task.pool.shape[1],
        "read": len(task.reads or task.pool.columns),
        "targets": len(task.targets),
        "constant": fidelity(truth, 1.0 * constant * task.exclusive, task)["disagreement"],
    }


def peer_jobs(names: list[str], methods: list[str]) -> list[tuple[str, int, str]]:
    """Cheap peers first. The limit of 20 columns is tried on the older tables that have more."""

    def applies(pair: Pair, method: str) -> bool:
        wide = pair.group != "vendors" and pair.table in ("diabetes", "stays", "cohort")
        return wide or not PEERS[method].limit

    jobs = [
        (name, seed, method)
        for name in names
        for seed in PAIRS[name].seeds
        for method in methods
        if applies(PAIRS[name], method)
    ]
    return sorted(jobs, key=lambda job: (job[2].startswith("EBM, default"), job[2].startswith("EBM"), job[1]))


def peer_rows(jobs: list[tuple[str, int, str]], fit: bool) -> list[dict[str, Any]]:
    """What timed out once is not tried with another seed."""
    rows, timed_out = [], set()
    for name, seed, method in jobs:
        if (name, method) not in timed_out and (fit or cache_path(name, seed, method).exists()):
            rows.append(peer_figures(name, seed, method))
            if "timed_out_after" in rows[-1]:
                timed_out.add((name, method))
    return rows


def main() -> None:
    parser = results.arguments(__doc__)
    parser.add_argument("--pairs", nargs="+", choices=[*PAIRS, "development"], default=list(PAIRS))
    parser.add_argument("--only", choices=["ours", "peers"])
    parser.add_argument(
        "--cached-peers", action="store_true", help="fit no peer: use the fits that are cached"
    )
    parser.add_argument("--processes", type=int, default=1, help="how many of our runs go on at once")
    options = parser.parse_args()
    names = DEVELOPMENT if "development" in options.pairs else options.pairs
    theirs, ours = peer_jobs(names, list(PEERS)), our_jobs(names)
    if options.quick:
        theirs = [("adult", 0, method) for method in ("ridge", "tree", "EBM, 2 bags")]
        ours = [("adult", 0)]

    rows = [] if options.only == "ours" else peer_rows(theirs, fit=not options.cached_peers)
    if options.only != "peers":
        rows += side_by_side(our_figures, ours, options.processes)
    table = pd.DataFrame(rows).drop(columns="rationale", errors="ignore")
    if options.quick or options.only or names != list(PAIRS):
        runs = table.groupby(["pair", "method", "budget"], sort=False)
        print(runs.mean().drop(columns="seed").assign(seeds=runs.size()).sort_index().round(4).to_string())
        return
    settings = {
        "pairs": {name: describe(name) for name in PAIRS},
        "transparent_peers": [name for name, peer in PEERS.items() if peer.transparent],
        "alert_threshold": ALERT_THRESHOLD,
        "cpu_limit_per_target": CPU_LIMITS,
    }
    results.save("fidelity", table, settings=settings, packages=("interpret-core", "lightgbm"))


if __name__ == "__main__":
    main()
