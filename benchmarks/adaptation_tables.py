"""The figures of adapting, computed from the stored results."""

import numpy as np
import pandas as pd

from benchmarks.results import load


def local_curves() -> pd.DataFrame:
    """The best local-only model's mean log loss: a row per number of labels, and a column per shift."""
    return load("adaptation").query("method == 'local only'").pivot_table("log_loss", "labels", "shift")


def labels_to_match(curve: pd.Series, loss: float) -> float:
    """Where a learning curve comes down to `loss`, interpolated in log labels; infinite if it never does."""
    falling = curve.cummin()[::-1]
    return float(np.exp(np.interp(loss, falling, np.log(falling.index), left=np.inf)))


def adaptation_table() -> pd.DataFrame:
    """A row per shift, rationale and number of labels: mean log losses, and the seeds in which ours is lowest."""
    runs, curves = load("adaptation"), local_curves()

    def losses(method: str, keys: list[str]) -> pd.Series:
        return runs[runs.method == method].set_index(keys).log_loss.rename(method)

    ours = runs[runs.method == "customized"].rename(columns={"log_loss": "customized"})
    for method, keys in {
        "unchanged": ["shift", "rationale"],
        "local only": ["shift", "labels", "seed"],
    }.items():
        ours = ours.join(losses(method, keys), on=keys)
    ours["seeds won"] = ours.customized < ours[["unchanged", "local only"]].min(axis=1)
    cases = ours.groupby(["shift", "rationale", "labels"], sort=False)
    table = cases[["unchanged", "local only", "customized"]].mean().join(cases["seeds won"].sum())
    table["labels to catch up"] = [
        labels_to_match(curves[shift], loss) for (shift, _, _), loss in table.customized.items()
    ]
    return table
