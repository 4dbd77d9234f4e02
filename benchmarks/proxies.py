"""LIME, KernelSHAP and Anchors beside lime, shap and anchor-exp: time, queries and quality."""

import contextlib
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import regex
from scipy.special import expit
from sklearn.datasets import load_sample_image
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import aid_nb as aid
from aid_nb.data import datasets
from aid_nb.proxies.perturbation import WORD
from benchmarks.results import arguments, save

PRECISION, CONFIDENCE = 0.95, 0.9  # anchor-exp's defaults
PEER_PROVES = 0.9  # asked for 0.95, anchor-exp accepts a rule once its lower bound passes this
FRESH_DRAWS = 5000
SHAP_BACKGROUND = 100


@dataclass
class Case:
    """A black box that counts what it is sent, and the rows to explain."""

    kind: str
    risk: Callable[[Any], np.ndarray]
    rows: Any
    background: Any = None
    categorical: list[int] = field(default_factory=list)
    segments: Callable[[np.ndarray], np.ndarray] | None = None
    sent: int = 0
    seconds: float = 0.0

    def __call__(self, rows: Any) -> np.ndarray:
        start = process_time()
        risk = self.risk(rows)
        self.sent, self.seconds = self.sent + len(rows), self.seconds + process_time() - start
        return np.column_stack([1 - risk, risk])

    def labels(self, rows: Any) -> np.ndarray:
        return self(rows).argmax(axis=1)

    def space(self) -> Any:
        return aid.Superpixels(self.segments, fill=0) if self.kind == "image" else self.background


def linear(X: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    scale = X.std(axis=0) + 0.1
    model = LogisticRegression(max_iter=300).fit(X / scale, y)
    model.coef_ = model.coef_ / scale
    return lambda rows: model.predict_proba(rows)[:, 1]


def table_case(data: datasets.Dataset, model: str) -> Case:
    """The peers take only numbers, so labels are given to both sides as integers."""
    labelled = [j for j, dtype in enumerate(data.X.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
    columns = [
        pd.factorize(column, use_na_sentinel=False)[0] if j in labelled else column
        for j, (_, column) in enumerate(data.X.items())
    ]
    order = np.random.default_rng(0).permutation(len(data.X))
    X, y = np.column_stack(columns).astype(float)[order], data.y.to_numpy()[order]
    if model == "logistic":
        return Case("table", linear(X[100:], y[100:]), X[:100], X[100:], labelled)
    trees = HistGradientBoostingClassifier(max_iter=30, learning_rate=0.25, max_leaf_nodes=15, random_state=0)
    trees.fit(X[100:], y[100:])
    return Case("table", lambda rows: trees.predict_proba(rows)[:, 1], X[:100], X[100:], labelled)


def text_case() -> Case:
    data, words = datasets.load_sentences(), CountVectorizer(analyzer=lambda text: text.lower().split())
    texts = [" ".join(regex.findall(WORD, text)) for text in data.X]  # so that all agree on what a word is
    model = LogisticRegression().fit(words.fit_transform(texts), data.y)
    weights = {word: float(model.coef_[0, j]) for word, j in words.vocabulary_.items()}

    def risk(rows: Any) -> np.ndarray:
        sums = [sum(filter(None, map(weights.get, str(text).lower().split()))) for text in rows]
        return expit(model.intercept_ + np.array(sums))

    return Case("text", risk, [texts[i] for i in np.random.default_rng(0).permutation(3000)[:100]], texts)


def blocks(image: np.ndarray) -> np.ndarray:
    """Twenty-five squares: the same parts for both sides, found at no cost."""
    row, column = np.indices(image.shape[:2]) * 5 // len(image)
    return 5 * row + column


def digit_case() -> Case:
    data = datasets.load_mnist()
    X, y = data.X[:3000, :, :, None].repeat(3, axis=3), data.y[:3000] % 2  # the peers need three channels
    network = MLPClassifier((32,), max_iter=40, learning_rate_init=0.005, random_state=0)
    network.fit(X[100:, :, :, 0].reshape(2900, -1), y[100:])

    def risk(images: np.ndarray) -> np.ndarray:
        return network.predict_proba(images[..., 0].reshape(len(images), -1))[:, 1].astype(float)

    return Case("image", risk, X[:100], segments=blocks)


def photo_case() -> Case:
    photos = [load_sample_image(name)[100:324, 200:424] for name in ("flower.jpg", "china.jpg")]

    def contrast(images: np.ndarray) -> np.ndarray:
        return expit(np.abs(np.diff(images[:, ::8, ::8, 0].astype(float))).mean(axis=(1, 2)) / 5 - 2.5)

    return Case("image", contrast, np.array(photos), segments=blocks)


@cache
def make_case(name: str) -> Case:
    data, _, model = name.partition(", ")
    tables = {"adult": datasets.load_adult, "German credit": datasets.load_german_credit}
    if data in tables:
        return table_case(tables[data](), model)
    return {"sentences": text_case, "digits": digit_case, "photographs": photo_case}[data]()


def measured(case: Case, n: int, work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    """The result of `work`, and its processor time and queries for each of `n` rows."""
    case.sent, case.seconds, start = 0, 0.0, process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = work()
    seconds = process_time() - start
    return result, {"ms": 1e3 * seconds / n, "black_box_ms": 1e3 * case.seconds / n, "queries": case.sent / n}


def theirs(case: Case, rows: Any, make: Callable[[], Any]) -> tuple[list[Any], dict[str, float]]:
    """A peer's explanation of each row in turn, and the time to construct it."""
    explain, setup = measured(case, 1, make)
    result, cost = measured(case, len(rows), lambda: [explain(row) for row in rows])
    return result, cost | {"setup_ms": setup["ms"]}


def ours(case: Case, rows: Any, make: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    """Each row alone, on a new explainer that remembers no answer; and then one call for all rows."""
    n, explainer = len(rows), make()
    fresh, setup = measured(case, n, lambda: [make() for _ in range(n)])
    _, alone = measured(case, n, lambda: [fresh.pop().explain(rows[i : i + 1]) for i in range(n)])
    result, together = measured(case, n, lambda: explainer.explain(rows))
    return result, together | {f"alone_{name}": cost for name, cost in alone.items()} | {
        "setup_ms": setup["ms"]
    }


def distance(weights: list[np.ndarray], reference: list[np.ndarray]) -> float:
    """The size of the differences, relative to the size of the reference."""
    first, second = np.concatenate(weights), np.concatenate(reference)
    return float(np.linalg.norm(first - second) / np.linalg.norm(second))


def lime_peer(case: Case, seed: int) -> Callable[[Any], np.ndarray]:
    from lime import lime_image, lime_tabular, lime_text

    if case.kind == "table":
        peer = lime_tabular.LimeTabularExplainer(
            case.background, categorical_features=case.categorical, random_state=seed
        )
        options = {}
    elif case.kind == "text":
        peer, options = lime_text.LimeTextExplainer(split_expression=" ", random_state=seed), {}
    else:
        peer = lime_image.LimeImageExplainer(random_state=seed)
        options = {"segmentation_fn": case.segments, "top_labels": None, "batch_size": 100, "hide_color": 0}

    def explain(row: Any) -> np.ndarray:
        found = dict(peer.explain_instance(row, case, num_features=10, **options).local_exp[1])
        d = len(row) if case.kind == "table" else len(set(row.split())) if case.kind == "text" else 25
        return np.array([found.get(j, 0.0) for j in range(d)])

    return explain


def compare_lime(case: Case, n: int) -> list[dict[str, Any]]:
    """Quality is the distance from lime's weights under another seed."""
    rows = case.rows[:n]
    found, cost = theirs(case, rows, lambda: lime_peer(case, 0))
    reference, _ = measured(case, n, lambda: list(map(lime_peer(case, 1), rows)))
    why, our_cost = ours(case, rows, lambda: aid.Lime(case, case.space(), categorical=case.categorical))
    return [
        {"package": "lime", **cost, "error": distance(found, reference)},
        {"package": "aid_nb", **our_cost, "error": distance([why.weights(i) for i in range(n)], reference)},
    ]


def shap_peer(case: Case, row: Any) -> np.ndarray:
    """KernelExplainer takes only tables, so a text or an image is given to it as a mask over the parts."""
    import shap

    if case.kind == "table":
        function, background, point = case, case.background[:SHAP_BACKGROUND], row
    else:
        near = (aid.Words() if case.kind == "text" else case.space()).around(row)
        build = near.write if case.kind == "text" else near.paint
        function, background, point = (
            lambda masks: case(build(masks.astype(int))),
            near.own[None] + 1,
            near.own,
        )
    explainer = shap.KernelExplainer(lambda rows: function(rows)[:, 1], background)
    return explainer.shap_values(point, l1_reg=False, silent=True)  # its default keeps ten features


def compare_shap(case: Case, n: int) -> list[dict[str, Any]]:
    """Quality is the distance from the exact values, or from an estimate with far more queries."""
    rows, space = case.rows[:n], case.background[:SHAP_BACKGROUND] if case.kind == "table" else case.space()
    found, cost = theirs(case, rows, lambda: partial(shap_peer, case))
    why, our_cost = ours(case, rows, lambda: aid.KernelShap(case, space))
    many = 820_000 if case.kind == "table" else 65_536
    exact = aid.KernelShap(case, space, n_samples=many, random_state=1).explain(rows)
    reference = [exact.weights(i) for i in range(n)]
    return [
        {"package": "shap", **cost, "error": distance(found, reference)},
        {"package": "aid_nb", **our_cost, "error": distance([why.weights(i) for i in range(n)], reference)},
    ]


def anchor_peer(case: Case) -> Callable[[Any], list[tuple[int, float, float]]]:
    """anchor-exp's rule for a row, as (feature, low, high) intervals."""
    from anchor import anchor_image, anchor_tabular, anchor_text

    if case.kind == "text":
        from spacy.tokens import Doc
        from spacy.vocab import Vocab

        vocabulary = Vocab()
        peer = anchor_text.AnchorText(lambda text: Doc(vocabulary, text.split()), ["no", "yes"])
        return lambda row: [(j, 0, 1) for j in peer.explain_instance(row, case.labels).features()]
    if case.kind == "image":
        peer = anchor_image.AnchorImage(white=0, segmentation_fn=case.segments)
        return lambda row: [(part[0], 0, 1) for part in peer.explain_instance(row, case)[1]]
    X = case.background
    levels = {j: [str(level) for level in range(int(X[:, j].max()) + 1)] for j in case.categorical}
    peer = anchor_tabular.AnchorTabularExplainer(
        ["no", "yes"], [str(j) for j in range(X.shape[1])], X, levels
    )

    def keep_intervals(row: Any, found: dict[str, Any], mapping: dict[int, Any]) -> None:
        found["intervals"] = []
        for j, relation, value in (mapping[k] for k in found["feature"]):
            edge = value if relation == "eq" else peer.disc.maxs[j][value]
            ends = {"eq": (edge - 0.5, edge), "leq": (-np.inf, edge), "geq": (edge, np.inf)}
            found["intervals"].append((j, *ends[relation]))

    peer.add_names_to_exp = keep_intervals
    return lambda row: peer.explain_instance(row, case.labels).exp_map["intervals"]


def judge_rule(case: Case, row: Any, rule: list[tuple[int, float, float]]) -> tuple[float, float]:
    """A rule's precision on fresh draws, and its coverage, computed here for both packages alike."""
    rng, kept = np.random.default_rng(1), [j for j, _, _ in rule]
    if case.kind == "table":
        X = case.background
        draws, covered = X[rng.integers(len(X), size=FRESH_DRAWS)], np.ones(len(X), bool)
        for j in set(kept):
            low, high = max(c[1] for c in rule if c[0] == j), min(c[2] for c in rule if c[0] == j)
            inside, broken = (X[:, j] > low) & (X[:, j] <= high), (draws[:, j] <= low) | (draws[:, j] > high)
            draws[broken, j] = rng.choice(X[inside, j], broken.sum()) if inside.any() else row[j]
            covered &= inside
        return (case.labels(draws) == case.labels(row[None])).mean(), covered.mean()
    hidden = rng.random((FRESH_DRAWS, len(row.split()) if case.kind == "text" else 25)) < 0.5
    hidden[:, kept] = False
    hidden[0] = False
    if case.kind == "text":
        labels = case.labels([" ".join(words) for words in np.where(hidden, "UNK", row.split()).tolist()])
    else:
        labels = case.labels(case.space().around(row).paint(hidden))
    return (labels[1:] == labels[0]).mean(), 0.5 ** len(kept)


def intervals(case: Case, row: Any, anchor: Any) -> list[tuple[int, float, float]]:
    if case.kind == "text":
        return [(row.split().index(word), 0, 1) for word in anchor.features]
    return [
        (j, row[j] - 0.5, row[j]) if j in case.categorical else (j, low, high) for j, low, high in anchor.rule
    ]


def judge_rules(case: Case, rows: Any, rules: list[Any]) -> dict[str, float]:
    """A row without a rule counts as coverage 0. A rule is short if it is clearly below the precision asked."""
    found = [judge_rule(case, row, rule) for row, rule in zip(rows, rules, strict=True) if rule is not None]
    precision, coverage = np.reshape(found, (-1, 2)).T
    short = precision < PRECISION - 2 * np.sqrt(PRECISION * (1 - PRECISION) / FRESH_DRAWS)
    return {
        "found": len(found) / len(rows),
        "precision": precision.mean(),
        "short": short.mean(),
        "coverage": coverage.sum() / len(rows),
        "sound_coverage": coverage[~short].sum() / len(rows),
        "conditions": np.mean([len({j for j, _, _ in rule}) for rule in rules if rule is not None]),
    }


def compare_anchors(case: Case, n: int) -> list[dict[str, Any]]:
    rows = case.rows
    if case.kind == "text":  # anchor-exp hides each occurrence on its own, and we hide all
        rows = [text for text in rows if len(set(text.split())) == len(text.split())]
    rows = rows[:n]
    found, cost = theirs(case, rows, lambda: anchor_peer(case))
    make = partial(
        aid.Anchors, case.labels, case.space(), confidence=CONFIDENCE, categorical=case.categorical
    )

    def judged(anchors: Any) -> dict[str, float]:
        rules = [intervals(case, row, a) if a.found else None for row, a in zip(rows, anchors, strict=True)]
        return judge_rules(case, rows, rules)

    anchors, our_cost = ours(case, rows, partial(make, precision=PRECISION))
    lenient = judged(make(precision=PEER_PROVES).explain(rows))
    matched = {f"{name}_at_peer_bound": lenient[name] for name in ("precision", "coverage")}
    return [
        {"package": "anchor-exp", **cost, **judge_rules(case, rows, found)},
        {"package": "aid_nb", **our_cost, **judged(anchors), **matched},
    ]


# For each method, the cases and the number of rows explained.
PLAN: dict[str, tuple[Callable[[Case, int], list[dict[str, Any]]], dict[str, int]]] = {
    "LIME": (
        compare_lime,
        {
            "adult, logistic": 50,
            "adult, boosting": 20,
            "German credit, logistic": 20,
            "sentences": 20,
            "digits": 10,
            "photographs": 2,
        },
    ),
    "KernelSHAP": (
        compare_shap,
        {
            "adult, logistic": 30,
            "adult, boosting": 10,
            "German credit, logistic": 10,
            "sentences": 30,
            "digits": 4,
        },
    ),
    "Anchors": (
        compare_anchors,
        {
            "adult, logistic": 50,
            "adult, boosting": 30,
            "German credit, logistic": 20,
            "sentences": 40,
            "digits": 10,
        },
    ),
}


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # so that the stored conditions say what the next line does
    threadpool_limits(1)  # idle threads would count as processor time
    quick, rows = arguments(__doc__).parse_args().quick, []
    warnings.simplefilter("ignore")  # the peers call deprecated functions
    np.random.seed(0)  # noqa: NPY002  shap and anchor-exp draw from the global state
    for method, (compare, sizes) in PLAN.items():
        warmed = set()
        for name, n in ({"adult, logistic": 3} if quick else sizes).items():
            case = make_case(name)
            if not quick and case.kind not in warmed:
                warmed.add(case.kind)
                compare(case, 1)  # neither side is charged for its imports
            rows += [{"method": method, "case": name, "rows": n, **row} for row in compare(case, n)]
    settings = {
        "precision": PRECISION,
        "confidence": CONFIDENCE,
        "peer_proves": PEER_PROVES,
        "fresh_draws": FRESH_DRAWS,
    }
    save("proxies", rows, settings=settings, packages=("lime", "shap", "anchor-exp"), quick=quick)


if __name__ == "__main__":
    main()
