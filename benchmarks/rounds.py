"""What it costs in fidelity to exchange a few files with the vendor instead of calling an API."""

from typing import Any

import pandas as pd

import aid_nb as aid
from aid_nb.experiments.tasks import Benchmark
from benchmarks import results
from benchmarks.pairs import SEEDS, fidelity, load_pair


def by_file(task: Benchmark, rounds: int, **options: Any) -> Any:
    ledger = aid.Ledger()
    while len(batch := aid.ask(task.pool, ledger=ledger, rounds=rounds, **options)):
        scores = pd.DataFrame(task.risks(batch.drop(columns="request_id")), columns=task.targets)
        aid.tell(ledger, scores.assign(request_id=batch.request_id))
    return aid.distill(None, task.pool, ledger=ledger, **options)


def main() -> None:
    quick = results.arguments(__doc__).parse_args().quick
    rows = []
    for name in ["adult"] if quick else ["xor", "adult"]:
        task, truth = load_pair(name)
        for seed in SEEDS[:1] if quick else SEEDS:
            options = {"budget": task.budget, "holdout": 0, "random_state": seed}
            models = {
                "one file": by_file(task, 1, **options),
                "three files": by_file(task, 3, **options),
                "API": aid.distill(task.black_box, task.pool, **options),
            }
            for way, model in models.items():
                row = {"pair": name, "way": way, "seed": seed, "budget": task.budget}
                rows.append(row | fidelity(truth, model.risks(task.test)))
    results.save("rounds", rows, settings={"holdout": 0}, quick=quick)


if __name__ == "__main__":
    main()
