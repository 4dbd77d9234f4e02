"""The tables of nbs/05_experiments.ipynb, computed from the stored trials and set beside the published figures."""

import pandas as pd
from scipy import stats

from aid_nb.experiments.methods import METHODS
from benchmarks.results import load

MEASURES = {
    "fidelity": "fidelity",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "generalizability": "generalizability",
}
SYNTHETIC, PER_ROW = ["xor", "additive", "fusion"], ["LIME", "SHAP", "Anchors"]

# The means in Table 1 of Hoang, Hong, Xiao, Low and Sun (WWW 2021). SHAP and Anchors have none on MIMIC-III.
PUBLISHED = pd.DataFrame(
    [
        ("xor", "L2X", 0.521, 0.537, 0.517, 0.508),
        ("xor", "LIME", 0.509, 0.508, 0.501, 0.501),
        ("xor", "SHAP", 0.601, 0.599, 0.577, 0.525),
        ("xor", "Anchors", 0.517, 0.515, 0.517, 0.500),
        ("xor", "AID", 0.658, 0.614, 0.616, 0.532),
        ("xor", "Black box", None, 0.956, 0.960, None),
        ("additive", "L2X", 0.627, 0.596, 0.594, 0.587),
        ("additive", "LIME", 0.487, 0.495, 0.497, 0.477),
        ("additive", "SHAP", 0.707, 0.644, 0.639, 0.634),
        ("additive", "Anchors", 0.706, 0.717, 0.707, 0.570),
        ("additive", "AID", 0.851, 0.732, 0.730, 0.702),
        ("additive", "Black box", None, 0.997, 0.997, None),
        ("fusion", "L2X", 0.531, 0.523, 0.521, 0.521),
        ("fusion", "LIME", 0.495, 0.500, 0.500, 0.478),
        ("fusion", "SHAP", 0.636, 0.584, 0.582, 0.617),
        ("fusion", "Anchors", 0.727, 0.731, 0.728, 0.550),
        ("fusion", "AID", 0.892, 0.809, 0.811, 0.662),
        ("fusion", "Black box", None, 0.998, 0.998, None),
        ("mimic", "L2X", 0.926, 0.601, 0.260, 0.801),
        ("mimic", "LIME", 0.554, 0.515, 0.203, 0.789),
        ("mimic", "AID", 0.929, 0.647, 0.297, 0.804),
    ],
    columns=["task", "method", *MEASURES],
).set_index(["task", "method"])


def main_runs() -> pd.DataFrame:
    """The trials at each task's own budget."""
    runs = load("paper")
    return runs[runs.curve_budget.isna()]


def means(measure: str) -> pd.DataFrame:
    """A row per method and a column per task."""
    runs = main_runs()
    table = runs.pivot_table(measure, "method", "task")
    return table.loc[[name for name in METHODS if name in table.index], runs.task.unique()]


def _spread(values: pd.Series, form: str) -> str:
    if values.isna().all():
        return ""
    return f"{values.mean():{form}}" + (f" ± {values.std():{form}}" if len(values) > 1 else "")


def table_one(task: str) -> pd.DataFrame:
    """Mean ± standard deviation over the seeds, with the published mean in brackets."""
    runs, published = main_runs(), PUBLISHED.loc["mimic" if task == "nhds" else task]
    lines = {}
    for method, seeds in runs[(runs.task == task) & ~runs.method.isin(["AID-", "AID+"])].groupby("method"):
        line = lines[method] = {}
        for measure, name in MEASURES.items():
            theirs = published[measure].get(method)
            line[name] = _spread(seeds[measure], ".3f") + (f" [{theirs:.3f}]" if pd.notna(theirs) else "")
        if seeds.queries.any():
            line["queries"] = f"{seeds.queries.mean():,.0f}"
            line["rows explained"] = f"{seeds.rows_explained.mean():,.0f}" if method in PER_ROW else ""
            line["fit, s"] = _spread(seeds.fit_seconds, ".1f")
            line["explain, s"] = _spread(
                seeds.explain_seconds, ",.3f" if seeds.explain_seconds.mean() < 9 else ",.0f"
            )
    return pd.DataFrame(lines).T.loc[[name for name in METHODS if name in lines]].fillna("")


def sampler_gains() -> pd.DataFrame:
    """AID less AID- on the same seeds: the mean difference and its 95% interval, for each task."""
    runs, lines = main_runs(), {}
    for task, trials in runs.groupby("task", sort=False):
        line = lines[task] = {"seeds": trials.seed.nunique()}
        for measure in ("fidelity", "roc_auc"):
            paired = trials.pivot(index="seed", columns="method", values=measure)
            low, high = stats.ttest_rel(paired["AID"], paired["AID-"]).confidence_interval()
            winner = "active" if low > 0 else "random" if high < 0 else "unclear"
            line[MEASURES[measure]] = f"{(low + high) / 2:+.3f} ({low:+.3f} to {high:+.3f})"
            line[f"better {MEASURES[measure]}"] = winner
    return pd.DataFrame(lines).T
