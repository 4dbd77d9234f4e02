"""The README's few figures, as Markdown with links that start from nbs/."""

from collections.abc import Iterable

from scipy.stats import gmean

from benchmarks.comparisons import comparison, speed_comparison
from benchmarks.results import load


def _number(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"


def _span(ratios: Iterable[float]) -> str:
    low, high = _number(min(ratios)), _number(max(ratios))
    return low if low == high else f"{low} to {high}"


def faster(ratios: Iterable[float]) -> str:
    """Ratios of their time to ours, in words that say which side is ahead."""
    if _span(ratios) == "1.0":
        return "equally fast"
    if min(ratios) >= 1:
        return f"{_span(ratios)} times faster"
    if max(ratios) <= 1:
        return f"{_span([1 / ratio for ratio in ratios])} times slower"
    return f"from {faster([min(ratios)])} to {faster([max(ratios)])}"


def fidelity_headline() -> str:
    pairs = comparison()
    aside, ahead, behind = pairs.lead[pairs.kept_aside], sum(pairs.lead > 1), sum(pairs.lead < 1)
    return (
        "from as many queries, the best of ridge, the lasso, a tree and an explainable boosting machine (EBM) "
        f"disagrees with the black box {gmean(pairs.lead):.1f} times as often as this surrogate. That is the "
        f"geometric mean of {len(pairs)} pairs of a table and a black box (median {pairs.lead.median():.1f}); "
        f"it is {gmean(aside):.1f} on the "
        f"{len(aside)} kept out of the design. The surrogate is ahead on {ahead}, level on "
        f"{len(pairs) - ahead - behind} and behind on {behind}."
    )


def speed_headline() -> str:
    runs = speed_comparison()
    fits = runs[runs.step == "distill"]
    default, bags = fits[fits.peer.str.startswith("EBM, default")], fits[fits.peer == "EBM, 2 bags"]
    narrow, wide = bags[bags.pair.isin(default.pair)], bags[bags.pair == "diabetes-400"]
    every, chosen = wide[wide.every_column], wide[~wide.every_column]
    later, first = (runs.ratio[runs.when == when] for when in ("later call", "first call"))
    return (
        f"on one thread, `distill` is {faster(default.ratio)} than EBM's default fit. Against EBM with 2 bags it is "
        f"{faster(narrow.ratio)} on the same tables. On 400 columns it is {'over ' * every.stopped.item()}"
        f"{faster(every.ratio)} than that EBM, or {faster(chosen.ratio)} if columns are chosen for it first. Against "
        f"the default EBM, `predict_proba` and `explain` are {faster(later)}; on a process's first call, {faster(first)}."
    )


def distillation_headlines() -> str:
    return (
        f"- [Fidelity](benchmarks/fidelity.ipynb): {fidelity_headline()}\n"
        f"- [Speed](benchmarks/speed.ipynb): {speed_headline()}"
    )


def proxy_headline() -> str:
    runs = load("proxies").set_index(["method", "case"])
    peers, ours = runs[runs.package != "aid_nb"], runs[runs.package == "aid_nb"]
    together = (peers.ms / ours.ms).groupby("method", sort=False)
    methods = ", ".join(f"{method} is {faster(ratios)}" for method, ratios in together)
    return (
        "- [Speed of the explainers](benchmarks/proxies.ipynb) on cheap black boxes, against `lime`, `shap` and "
        f"`anchor-exp`: for a batch of rows, {methods}. For one row alone they are "
        f"{faster((peers.ms / ours.alone_ms).dropna())}."
    )
