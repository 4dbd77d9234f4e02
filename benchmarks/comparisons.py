"""Our figures beside the peers', computed from the stored results. The pages and the README show these."""

import pandas as pd

from benchmarks.results import load

OURS, RANDOM = "aid_nb", "aid_nb, random queries"
TIE = 0.002  # a smaller disagreement counts as this one, or a ratio would rest on a handful of patients


def lead(theirs: pd.Series, ours: pd.Series) -> pd.Series:
    """How many times as often they disagree with the black box."""
    return theirs.clip(lower=TIE) / ours.clip(lower=TIE)


def fidelity_means() -> pd.DataFrame:
    """Each method's means over seeds at each pair's full budget."""
    runs = load("fidelity").dropna(subset="disagreement")
    runs = runs[runs.budget == runs.groupby("pair").budget.transform("max")].groupby(
        ["pair", "method"], sort=False
    )
    return runs.mean().assign(seeds=runs.size()).reset_index()


def _best_peer(runs: pd.DataFrame) -> pd.Series:
    """The transparent peer with the fewest disagreements, and that figure over all seeds.

    A peer that lacks some seeds is judged by its ratio to the best complete peer on the seeds that it has,
    or by its own mean if that is better.
    """
    by_seed = runs.pivot(index="seed", columns="method", values="disagreement")
    complete = by_seed[by_seed.dropna(axis=1).mean().idxmin()].clip(lower=TIE)
    means = by_seed.apply(lambda peer: peer.mean() * (complete.mean() / complete[peer.notna()].mean()))
    means = means.clip(upper=by_seed.mean())
    return pd.Series({"best peer": means.idxmin(), "peer": means.min()})


def comparison() -> pd.DataFrame:
    """A row per pair: its facts, our figures, and the best transparent peer's disagreement.

    Smaller budgets and random queries have one seed; `first seed` is our default run with that seed.
    """
    runs, means = load("fidelity"), fidelity_means()
    settings = runs.attrs["settings"]
    peers = runs[runs.method.isin(settings["transparent_peers"])].dropna(subset="disagreement")
    table = pd.DataFrame.from_dict(settings["pairs"], orient="index").join(
        peers.groupby("pair").apply(_best_peer)
    )
    ours, random = (means[means.method == method].set_index("pair") for method in (OURS, RANDOM))
    first = runs[(runs.method == OURS) & (runs.seed == 0)].pivot(
        index="pair", columns="budget", values="disagreement"
    )
    figures = {
        "ours": ours.disagreement,
        "teacher": ours.teacher_disagreement,
        "rationale": ours.rationale_size,
        "unread": ours.unread_importance,
        "random": random.disagreement,
        "first seed": first.ffill(axis=1).iloc[:, -1],
        "ours at 100": first[100],
        "ours at 250": first[250],
    }
    return table.assign(**figures, lead=lambda pairs: lead(pairs.peer, pairs.ours))


def queries_to_match(pairs: pd.DataFrame) -> pd.Series:
    """On each table, the smallest budget tried at which we are as close as the best peer is at 500; NaN for none."""
    tables = pairs[pairs.group != "codes"]
    columns = {100: "ours at 100", 250: "ours at 250", 500: "ours"}
    matched = pd.DataFrame({budget: lead(tables.peer, tables[name]) >= 1 for budget, name in columns.items()})
    return matched.idxmax(axis=1).where(matched.any(axis=1))


def speed_comparison() -> pd.DataFrame:
    """The stored times, with EBM's setting in words and the ratio."""
    runs = load("speed")
    columns = runs.every_column.map({True: ", every column", False: ", columns chosen first"})
    setting = runs.peer + columns.mask(runs.peer.str.endswith("columns"), "")
    return runs.assign(setting=setting, ratio=runs.ebm_seconds / runs.ours_seconds)


def shapley_comparison() -> pd.DataFrame:
    """A row per pair: our mean absolute error in log-odds, and that of shap's best explainer."""
    means = load("shapley").groupby(["pair", "method"], sort=False).mean().reset_index()
    ours, peers = means[means.method == OURS].set_index("pair"), means[means.method != OURS]
    best = peers.loc[peers.groupby("pair").error.idxmin()].set_index("pair")
    table = ours[["mean_value", "error", "queries"]].set_axis(
        ["mean value", "our error", "our queries"], axis=1
    )
    return table.join(
        best[["method", "error", "queries"]].set_axis(["best of shap", "its error", "its queries"], axis=1)
    )
