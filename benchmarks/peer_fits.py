"""Fit one peer on one pair with one seed, and keep the figures on disk."""

import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.isolation import cached, isolated
from benchmarks.pairs import CACHE, PAIRS, fidelity, load_pair, random_queries
from benchmarks.peers import PEERS, Design, Scale, class_scale, make_plan
from benchmarks.results import peak_megabytes

REVISION = 2  # raise it when a peer's settings or a task change: cached fits are then made again
CPU_LIMITS = {"named": 600, "crossed": 600, "codes": 60, "vendors": 120}  # seconds for one target


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def cache_path(name: str, seed: int, what: str) -> Path:
    return CACHE / f"peers-{REVISION}" / f"{name} {seed} {what}.joblib"


def _fit(name: str, seed: int, method: str) -> dict[str, Any]:
    warnings.simplefilter("ignore")  # searches try settings that do not converge
    pair, peer, (task, truth) = PAIRS[name], PEERS[method], load_pair(name)
    asked = random_queries(task, seed)
    answers, design = task.risks(asked), Design(asked, task.test)
    most = peer.limit or pair.rationale_size

    def prepare() -> tuple[list[Any], Scale]:
        plans = [make_plan(design, column, most, peer.probe) for column in answers.T]
        return plans, class_scale(design, answers, plans, peer.probe) if task.exclusive else Scale()

    plans, scale = cached(cache_path(name, seed, f"plans for {peer.probe} within {most}"), prepare)
    y = scale.scores(answers, plans)
    same_columns = all(np.array_equal(plan.columns, plans[0].columns) for plan in plans)
    together = peer.shares_targets and same_columns
    limit = CPU_LIMITS[pair.group]
    row = {"pair": name, "method": method, "seed": seed, "budget": task.budget}
    scores, seconds = np.empty_like(truth), 0.0
    for targets in [list(range(len(plans)))] if together else [[target] for target in range(len(plans))]:
        X, X_test = (design.raw if peer.takes_raw_columns else design.encoded)(plans[targets[0]].columns)
        start = time.process_time()
        try:
            with cpu_limit(limit * len(targets)):
                model = peer.make(seed).fit(X, y[:, targets].squeeze())
        except TimeoutError:
            return row | {"timed_out_after": limit}
        seconds += time.process_time() - start
        scores[:, targets] = model.predict(X_test).reshape(len(truth), -1)
    cost = {"cpu_seconds": seconds, "peak_mb": peak_megabytes()}
    size = {"rationale_size": np.mean([len(plan.columns) for plan in plans])}
    return row | fidelity(truth, scale.risks(scores), task) | cost | size


def peer_figures(name: str, seed: int, method: str) -> dict[str, Any]:
    """Fidelity and cost. The time is the fit's alone, without the choice of columns and clipping."""
    return cached(
        cache_path(name, seed, method), lambda: isolated(_fit, name, seed, method, preload=(__name__,))
    )
