"""The fitted model: its invariants, the input that it takes, and its file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import aid_nb as aid
from aid_nb.data.cohort import RATIONALES, simulate_cohort
from aid_nb.experiments.tasks import make_task

FIXTURES = Path(__file__).parent / "fixtures"


@parametrize_with_checks([aid.Surrogate()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips
    check(estimator)


def make_table(n=1200, seed=0):
    rng = np.random.default_rng(seed)

    def holes(column):
        return pd.Series(column).mask(rng.random(n) < 0.2)

    columns = {
        "text": holes(rng.choice(["icu", "médical", "外科"], n)),
        "category": pd.Categorical(rng.choice([10, 20, 30], n)),
        "flag": rng.random(n) < 0.4,
        "nullable flag": holes(pd.array(rng.random(n) < 0.5, dtype="boolean")),
        "nullable count": holes(pd.array(rng.integers(8, size=n), dtype="Int64")),
        "date": holes(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")),
        "lactate": holes(rng.lognormal(size=n)),
        "constant": 1.0,
        "empty": np.nan,
    }
    return pd.DataFrame(columns)


TABLE = make_table()
SIGNALS = {
    "text": lambda X: X.text == "外科",
    "category": lambda X: X.category == 20,
    "flag": lambda X: X.flag,
    "nullable flag": lambda X: X["nullable flag"].isna(),
    "nullable count": lambda X: (X["nullable count"] > 4).fillna(False),
    "date": lambda X: X.date > "2021-01-01",
    "lactate": lambda X: X.lactate.isna(),
}


def risks(X):
    """A target for each kind of column, which that column alone decides."""
    return pd.DataFrame({name: expit(4 * signal(X).to_numpy(float) - 2) for name, signal in SIGNALS.items()})


@pytest.fixture(scope="module")
def model():
    return aid.distill(risks, TABLE, 150, rationale_size=2, allow=["date"], sampler="random")


def test_each_kind_of_column_is_learned_and_missing_carries_meaning(model):
    unseen = make_table(seed=1)
    assert (model.predict(unseen) == (risks(unseen) > 0.5)).mean().min() > 0.97
    assert list(model.rationale().query("rank == 1").feature) == list(SIGNALS)
    assert not {"constant", "empty"} & set(model.rationale().feature)


@pytest.mark.parametrize("target", SIGNALS)
def test_contributions_add_up_and_other_columns_move_nothing(model, target):
    why, position = model.explain(TABLE, target), model.targets_.index(target)
    scores = model.decision_function(TABLE)[:, position]
    assert np.allclose(why.base_value + why.values.sum(axis=1), scores, atol=1e-12)
    mixed = make_table(seed=2).assign(**TABLE[why.feature_names])
    assert np.array_equal(model.decision_function(mixed)[:, position], scores)


def test_a_row_scores_the_same_alone_or_in_a_long_table(model):
    long = TABLE.iloc[np.arange(50_000) % len(TABLE)]
    assert np.array_equal(model.predict_proba(long)[-3:], model.predict_proba(long[-3:]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("surrogate", ["auto", "paper"])
def test_class_scores_add_up_on_sparse_and_dense_rows_alike(seed, surrogate):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 5)) * (rng.random((100, 5)) < 0.5)
    y = softmax(np.tanh(X @ rng.normal(size=(5, 3))), axis=1)
    model = aid.Surrogate(3, surrogate=surrogate).fit(sparse.csr_array(X), y)
    totals = [why.base_value + why.values.sum(axis=1) for why in (model.explain(X, k) for k in range(3))]
    assert np.allclose(np.transpose(totals), model.decision_function(sparse.csr_array(X)), atol=1e-9)


def test_a_wide_sparse_pool_is_never_made_dense(monkeypatch):
    X = sparse.random_array((20_000, 400), density=0.02, rng=0, format="csr").astype(bool)
    toarray = {kind: kind.toarray for kind in (sparse.csr_array, sparse.csc_array)}

    def guarded(self, *args, **kwargs):
        assert np.prod(self.shape) < np.prod(X.shape) / 4
        return toarray[type(self)](self, *args, **kwargs)

    for kind in toarray:
        monkeypatch.setattr(kind, "toarray", guarded)
    weights = np.r_[4, 4, 4, np.zeros(397)]
    model = aid.distill(lambda rows: expit(rows @ weights - 2), X, 600, rationale_size=3, sampler="random")
    assert set(model.explain(X).feature_names) == {"x0", "x1", "x2"}


POOL = np.random.default_rng(0).normal(size=(4000, 4))
REPLIES = {
    "(n,)": lambda p: p,
    "(n, 1)": lambda p: p[:, None],
    "(n, 2)": lambda p: np.column_stack([1 - p, p]),
    "rounded": lambda p: p.round(1),
    "decisions": lambda p: p >= 0.5,
}


@pytest.mark.parametrize("shape", REPLIES)
def test_each_form_of_reply_is_learned(shape):
    def black_box(rows):
        return REPLIES[shape](expit(2 * rows[:, 0] - rows[:, 1]))

    alerts = np.reshape(black_box(POOL), (len(POOL), -1))[:, -1] >= 0.5
    assert np.mean(aid.distill(black_box, POOL, 120, holdout=0).predict(POOL) == alerts) > 0.985


@pytest.mark.parametrize("reply", [lambda p: p, lambda p: p >= 0.05], ids=["risks", "decisions"])
def test_a_rare_outcome_is_found_at_the_users_threshold(reply):
    def risk(rows):
        return expit(rows[:, 0] + rows[:, 1] - 5.7)

    model = aid.distill(lambda rows: reply(risk(rows)), POOL, 300, threshold=0.05, holdout=0)
    alerts = risk(POOL) >= 0.05
    assert alerts.mean() < 0.03 and np.sum(model.predict(POOL) != alerts) < alerts.sum() / 8


def test_a_kept_column_speaks_for_a_correlated_one_that_is_left_out():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1)) + rng.normal(size=(400, 8)) / 10
    risk = expit(X.mean(axis=1) * 2)
    assert np.abs(aid.Surrogate(1).fit(X[:200], risk[:200]).risks(X[200:])[:, 0] - risk[200:]).mean() < 0.04


def test_a_table_too_wide_for_the_papers_form_costs_no_query():
    X = sparse.random_array((50, 5001), density=0.2, rng=0).astype(bool)
    with pytest.raises(ValueError, match="5,001 inputs"):
        aid.distill(lambda rows: pytest.fail("a query was sent"), X, 20, surrogate="paper")


def test_a_search_over_a_pipeline_finds_the_size_of_the_rationale():
    X = POOL[:150]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), clone(aid.Surrogate())), {"surrogate__rationale_size": [1, 2]}, cv=2
    )
    assert search.fit(X, expit(X[:, 0] + X[:, 1])).best_params_ == {"surrogate__rationale_size": 2}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xor", "additive", "fusion"])
def test_the_papers_synthetic_tasks_reach_97_percent(name):
    task = make_task(name, "mlp")
    model = aid.distill(task.black_box, task.pool, 500)
    assert model.score(task.test, task.risks(task.test)) > 0.97
    if name == "xor":
        assert set(model.rationale().feature[:2]) == {"x1", "x2"}


@pytest.mark.slow
def test_the_planted_features_of_the_cohort_rank_first():
    X, black_box = simulate_cohort(8000)[:2]
    rationale = aid.distill(black_box, X, 500, targets=list(RATIONALES)).rationale()
    for target, planted in RATIONALES.items():
        assert set(rationale[rationale.target == target].feature[: len(planted)]) == set(planted)


def test_a_saved_model_holds_no_rare_label_and_no_patients_value(tmp_path):
    X = TABLE[["text", "lactate"]].copy()
    X.loc[:2, "text"] = "leprosy ward"
    aid.Surrogate().fit(X[:300], risks(TABLE).text[:300]).save(tmp_path / "model")
    with np.load(tmp_path / "model", allow_pickle=False) as stored:
        assert b"leprosy" not in stored["header"].tobytes()
        assert not any(np.isin(stored[name], X.lactate.dropna()).any() for name in stored)


def test_a_damaged_or_newer_file_is_refused(tmp_path, model):
    model.save(path := tmp_path / "model")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            aid.load(path)
    header = json.loads(arrays["header"].tobytes()) | {"version": 99}
    np.savez(tmp_path / "newer", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match="format 99"):
        aid.load(tmp_path / "newer.npz")


@pytest.mark.parametrize("surrogate", ["auto", "paper"])
def test_a_model_of_format_1_opens_whole(surrogate):
    """The fixtures are `model` above in each form, and its first risks. They must open in every later release."""
    model = aid.load(FIXTURES / f"format_1_{surrogate}.aid")
    expected = json.loads((FIXTURES / "format_1_risks.json").read_text())[surrogate]
    assert np.allclose(model.predict_proba(TABLE[:5]), expected, atol=1e-6)
    assert list(model.certificate_.target) == list(SIGNALS) and model.provenance_["budget"] == 150


def tree_risks(X):
    """A tree whose deepest leaf rests on four columns."""
    tests = [X.flag, X.text == "icu", X.lactate > 1, X.category == 20]
    return 0.1 + 0.2 * np.cumprod(tests, axis=0).sum(axis=0)


@pytest.mark.parametrize("kind", ["tree", "paper"])
def test_a_model_of_format_2_opens_whole(kind):
    """The fixtures are distilled from `tree_risks`, with their first risks. They must open in every later release."""
    model = aid.load(FIXTURES / f"format_2_{kind}.aid")
    expected = json.loads((FIXTURES / "format_2_risks.json").read_text())[kind]
    assert np.allclose(model.risks(TABLE[:100])[:, 0], expected, atol=1e-6)
    assert list(model.certificate_.target) == ["death"] and model.provenance_["budget"] == 600
    assert np.allclose(model.explain(TABLE).scores, model.decision_function(TABLE))
    if kind == "tree":
        assert (
            np.allclose(model.risks(TABLE)[:, 0], tree_risks(TABLE), atol=1e-4) and len(model.triples()) == 4
        )
