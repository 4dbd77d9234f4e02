"""Does a customized surrogate beat both the vendor's model and a site's own, on two real shifts?

Each shift has one vendor's model, and one surrogate for each rationale size. A seed draws the local labels.
"""

import time
from typing import Any

import pandas as pd

import aid_nb as aid
from aid_nb.experiments.tasks import Benchmark
from benchmarks import results
from benchmarks.local_only import local_losses
from benchmarks.shifts import SHIFTS, labelled, load_shift, load_surrogate, log_losses

SEEDS = (0, 1, 2, 3, 4)
LABELS = (200, 1000)
LOCAL_LABELS = (*LABELS, 2000, 3500, 5000, 7000, 10_000, 14_000)
RATIONALES = {"20 columns": 20, "all columns": None}


def our_rows(task: Benchmark, rationale: str, seeds: tuple[int, ...]) -> list[dict[str, Any]]:
    def loss(model: aid.Surrogate) -> float:
        return float(log_losses(task.y_test, model.risks(task.test)).mean())

    model = load_surrogate(task, RATIONALES[rationale])
    rows: list[dict[str, Any]] = [{"method": "unchanged", "labels": 0, "log_loss": loss(model)}]
    for n_labels in LABELS:
        for seed in seeds:
            sample, start = labelled(task, seed, n_labels), time.process_time()
            adapted = aid.customize(model, *sample, random_state=seed)
            run = {"labels": n_labels, "seed": seed, "cpu_seconds": time.process_time() - start}
            rung = aid.ladder(adapted).query("chosen").rung.item()
            rows.append({"method": "customized", "log_loss": loss(adapted), "choice": rung} | run)
    return [row | {"rationale": rationale} for row in rows]


def local_row(task: Benchmark, seed: int, n_labels: int) -> dict[str, Any]:
    losses = local_losses(task, seed, n_labels)
    best = {"log_loss": losses.min(axis=1).mean(), "choice": losses.idxmin(axis=1).mode()[0]}
    return {"method": "local only", "labels": n_labels, "seed": seed} | best


def shift_rows(name: str, quick: bool) -> pd.DataFrame:
    task = load_shift(name)
    seeds, sizes = (SEEDS[:1], LABELS) if quick else (SEEDS, LOCAL_LABELS)
    vendor = log_losses(task.y_test, task.risks(task.test)).mean()
    rows = [{"method": "black box", "labels": 0, "log_loss": vendor}]
    rows += [row for size in list(RATIONALES)[: 1 if quick else None] for row in our_rows(task, size, seeds)]
    rows += [local_row(task, seed, n_labels) for n_labels in sizes for seed in seeds]
    return pd.DataFrame(rows).assign(shift=name)


def main() -> None:
    quick = results.arguments(__doc__).parse_args().quick
    table = pd.concat([shift_rows(name, quick) for name in (["diabetes"] if quick else SHIFTS)])
    results.save("adaptation", table, settings={"shifts": SHIFTS}, packages=("lightgbm",), quick=quick)


if __name__ == "__main__":
    main()
