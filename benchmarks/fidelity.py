"""How closely `distill` and its peers copy the same black boxes from the same number of queries.

Every run is cached in the folder named by AID_NB_BENCH_CACHE, so an interrupted benchmark resumes.
Results are stored only when no pair, seed or side is left out.
"""

import time
from typing import Any
from unittest.mock import patch

import pandas as pd

import aid_nb as aid
from aid_nb.core.rows import Array
from aid_nb.method.teachers import TEACHERS
from benchmarks import results
from benchmarks.isolation import cached, isolated, package_fingerprint
from benchmarks.pairs import ALERT_THRESHOLD, CACHE, DEVELOPMENT, PAIRS, SEEDS, Job, fidelity, load_pair
from benchmarks.peer_fits import CPU_LIMITS, cache_path, peer_figures
from benchmarks.peers import PEERS

SLOWEST = "EBM, default"
SAMPLERS = {"aid_nb": "auto", "aid_nb, random queries": "random"}
SMALL_BUDGETS = (125, 250)


def distil(name: str, task: Job, seed: int, budget: int, **options: Any) -> Any:
    """Our surrogate for a pair, on defaults, with every query spent on fitting as the peers' are."""
    settings = {"task": task.task, "targets": task.targets, "holdout": 0, "random_state": seed}
    if task.threshold:
        settings["threshold"] = list(task.threshold)
    if name in PAIRS and PAIRS[name].rationale_size:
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
    teacher, start = RecordingTeacher(), time.process_time()
    with patch.dict(TEACHERS, auto=teacher):
        model = distil(name, task, seed, budget, **options)
    figures = {"cpu_seconds": time.process_time() - start} | fidelity(truth, model.risks(task.test), task)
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


def _run(name: str, seed: int, method: str, budget: int) -> dict[str, Any]:
    row = {"pair": name, "method": method, "seed": seed, "budget": budget}
    return row | measure(name, *load_pair(name), seed, budget, sampler=SAMPLERS[method])


def our_figures(name: str, seed: int, method: str, budget: int) -> dict[str, Any]:
    path = CACHE / f"ours-{package_fingerprint()}" / f"{name} {seed} {method} {budget}.joblib"
    preload = ("benchmarks.peer_fits", "aid_nb.distillation.loop")
    return cached(path, lambda: isolated(_run, name, seed, method, budget, preload=preload))


def our_rows(name: str, seeds: list[int], quick: bool) -> list[dict[str, Any]]:
    task, truth = load_pair(name)
    runs = [(method, task.budget) for method in SAMPLERS]
    if PAIRS[name].group != "codes" and not quick:
        runs += [("aid_nb", budget) for budget in SMALL_BUDGETS]
    rows = [our_figures(name, seed, method, budget) for seed in seeds for method, budget in runs]
    never = {"pair": name, "method": "always no", "seed": 0, "budget": 0} | fidelity(truth, 0 * truth)
    return [never, *rows]


def peer_rows(names: list[str], seeds: list[int], methods: list[str], fit: bool) -> list[dict[str, Any]]:
    """The cheap peers for every seed first, then the slowest. What timed out once is not tried again."""
    jobs = [(name, seed, method) for seed in seeds for name in names for method in methods]
    rows, timed_out = [], set()
    for name, seed, method in sorted(jobs, key=lambda job: job[2] == SLOWEST):
        if (name, method) not in timed_out and (fit or cache_path(name, seed, method).exists()):
            rows.append(peer_figures(name, seed, method))
            if "timed_out_after" in rows[-1]:
                timed_out.add((name, method))
    return rows


def main() -> None:
    parser = results.arguments(__doc__)
    parser.add_argument("--pairs", nargs="+", choices=[*PAIRS, "development"], default=list(PAIRS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(SEEDS))
    parser.add_argument("--only", choices=["ours", "peers"])
    parser.add_argument(
        "--cached-peers", action="store_true", help="fit no peer: use the fits that are cached"
    )
    options = parser.parse_args()
    names, seeds = DEVELOPMENT if "development" in options.pairs else options.pairs, options.seeds
    methods = list(PEERS)
    if options.quick:
        names, seeds, methods = ["adult"], [0], [method for method in PEERS if method != SLOWEST]

    rows = [] if options.only == "ours" else peer_rows(names, seeds, methods, fit=not options.cached_peers)
    if options.only != "peers":
        rows += [row for name in names for row in our_rows(name, seeds, options.quick)]
    table = pd.DataFrame(rows).drop(columns="rationale", errors="ignore")
    if options.only or names != list(PAIRS) or seeds != list(SEEDS):
        runs = table.groupby(["pair", "method", "budget"], sort=False)
        print(runs.mean().drop(columns="seed").assign(seeds=runs.size()).sort_index().round(4).to_string())
        return
    settings = {
        "pairs": {name: vars(pair) for name, pair in PAIRS.items()},
        "transparent_peers": [name for name, peer in PEERS.items() if peer.transparent],
        "alert_threshold": ALERT_THRESHOLD,
        "cpu_limit_per_target": CPU_LIMITS,
    }
    results.save("fidelity", table, settings=settings, packages=("interpret-core", "lightgbm"))


if __name__ == "__main__":
    main()
