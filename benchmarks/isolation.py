"""Run a measurement in a process of its own, so that its peak memory is its own, and cache the result."""

import ast
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import joblib

import aid_nb
from benchmarks.pairs import CACHE, store

FITTING_CODE = (
    "core/*", "method/*", "surrogate", "optimization", "active_sampler",
    "distillation/estimator", "distillation/loop", "distillation/plan", "distillation/run",
)  # fmt: skip
PACKAGE = ("aid_nb.distillation.loop",)
WITH_PEERS = (*PACKAGE, "benchmarks.peer_fits")  # so that both sides' memory counts the same libraries


def isolated(function: Callable[..., Any], *arguments: Any, preload: tuple[str, ...] = ()) -> Any:
    """Call `function` in a fresh process. The modules in `preload` are imported once for all such calls."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(preload))
    with ProcessPoolExecutor(1, mp_context=context) as executor:
        return executor.submit(function, *arguments).result()


def cached(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        store(compute(), path)
    return joblib.load(path)


@cache
def package_fingerprint() -> str:
    """Changes with the code that decides a fit, comments aside, so that a cached figure of ours is not stale."""
    root = Path(aid_nb.__file__).parent
    files = [path for pattern in FITTING_CODE for path in sorted(root.glob(f"{pattern}.py"))]
    return joblib.hash([ast.dump(ast.parse(path.read_bytes())) for path in files])[:12]


def our_run(function: Callable[..., Any], *arguments: Any, preload: tuple[str, ...] = WITH_PEERS) -> Any:
    """An isolated call that measures this version of the package. It is made once."""
    path = (
        CACHE
        / f"ours-{package_fingerprint()}"
        / f"{function.__name__} {' '.join(map(str, arguments))}.joblib"
    )
    return cached(path, lambda: isolated(function, *arguments, preload=preload))


def side_by_side(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]], processes: int) -> list[Any]:
    """`function` of each tuple of arguments, several at a time. Each call must start a process of its own."""
    with ThreadPoolExecutor(processes) as executor:
        return list(executor.map(lambda arguments: function(*arguments), calls))
