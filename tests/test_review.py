"""What must hold for any customized model and any subtypes, on every kind of model and table."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import aid_nb as aid
from aid_nb.adapting.updating import RUNGS
from aid_nb.method.forms import Form

TARGETS = {"binary": ["a"], "multilabel": ["a", "b"], "multiclass": ["a", "b", "c"]}
COLUMNS = ["age", "lactate", "ward", "smoker"]
SEEDS = st.integers(0, 2**16)
FEW = settings(max_examples=15, deadline=None, derandomize=True)


def patients(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 90, n),
            "lactate": np.where(rng.random(n) < 0.2, np.nan, rng.gamma(2, size=n)),
            "ward": rng.choice(["day", "general", "icu"], n),
            "smoker": rng.random(n) < 0.3,
            "frailty": rng.integers(1, 9, n),
        }
    )


def vendor(X, task):
    scores = [np.sin(X.age / 9) * (1 + X.smoker), X.lactate.fillna(0) - 2 + (X.ward == "icu"), 0 * X.age]
    scores = np.column_stack(scores[: len(TARGETS[task])])
    return softmax(scores, axis=1) if task == "multiclass" else expit(scores)


@cache
def surrogate(task):
    X = patients(100, 0)[COLUMNS]
    return aid.Surrogate(task=task, targets=TARGETS[task]).fit(X, vendor(X, task))


def outcomes(X, task, seed):
    """Outcomes that differ from the vendor's risks, follow frailty, and are sometimes unknown."""
    rng, risks = np.random.default_rng(seed), vendor(X, task) ** 0.5
    risks[:, 0] *= X.frailty / 8
    if task == "multiclass":
        y = pd.DataFrame({"class": np.array(TARGETS[task])[(risks * rng.random(risks.shape)).argmax(axis=1)]})
    else:
        y = pd.DataFrame(rng.random(risks.shape) < risks, columns=TARGETS[task]).astype(float)
    return y.mask(rng.random(y.shape) < 0.1)


@FEW
@given(
    st.sampled_from(list(TARGETS)),
    st.sampled_from(["auto", *RUNGS]),
    st.sets(st.sampled_from(COLUMNS)),
    SEEDS,
)
def test_a_customized_model_is_a_whole_transparent_model(tmp_path_factory, task, rung, drop, seed):
    model, X, later = surrogate(task), patients(120, seed), patients(50, seed + 1)
    before = model.risks(later)
    adapted = aid.customize(model, X, outcomes(X, task, seed), rung=rung, drop=sorted(drop))
    np.testing.assert_array_equal(model.risks(later), before)
    assert adapted.certificate_ is None and not drop & set(adapted.rationale().feature)
    assert aid.ladder(adapted).chosen.sum() == 1

    scores = np.column_stack([adapted.explain(later, target).scores for target in adapted.targets_])
    np.testing.assert_allclose(scores, adapted.decision_function(later).reshape(scores.shape), atol=1e-9)
    adapted.save(path := tmp_path_factory.mktemp("model") / "local.aid")
    np.testing.assert_array_equal(aid.load(path).risks(later), adapted.risks(later))
    dropped = aid.changes(model, adapted, later).query("change == 'dropped'").feature
    assert set(dropped) == drop & set(model.rationale().feature)


@FEW
@given(st.sampled_from(["binary", "multilabel"]), st.sampled_from(["age", "lactate"]), st.booleans(), SEEDS)
def test_an_effect_stays_monotone_for_everyone_through_later_updates(task, column, rising, seed):
    X, sign = patients(120, seed), 1 if rising else -1
    monotone = {column: "increasing" if rising else "decreasing"}
    first = aid.customize(surrogate(task), X, monotone=monotone)
    second = aid.customize(first, X, outcomes(X, task, seed), rung="revision")
    moved = X.assign(**{column: X[column] + sign * np.random.default_rng(seed).exponential(20, len(X))})
    for model in (first, second):
        assert np.all(model.risks(moved) >= model.risks(X) - 1e-12)


@pytest.mark.parametrize("task", TARGETS)
def test_the_lowest_rung_changes_nothing_and_a_shift_is_learned(task):
    model, X, later = surrogate(task), patients(600, 1), patients(2000, 2)
    same = aid.customize(model, X, outcomes(X, task, 1), rung="unchanged")
    np.testing.assert_allclose(same.risks(later), model.risks(later), atol=1e-9)

    adapted, y = aid.customize(model, X, outcomes(X, task, 1)), outcomes(later, task, 2)
    areas = [aid.audit(each, later, by=[], y=y).outcomes.auc[0] for each in (model, adapted)]
    assert "frailty" in set(adapted.rationale().feature) and areas[1] > areas[0] + 0.03


def test_a_target_without_outcomes_is_left_alone():
    model, X = surrogate("multilabel"), patients(300, 1)
    adapted = aid.customize(model, X, outcomes(X, "multilabel", 1)[["a"]])
    np.testing.assert_allclose(adapted.risks(X)[:, 1], model.risks(X)[:, 1])
    assert not np.allclose(adapted.risks(X)[:, 0], model.risks(X)[:, 0], atol=0.01)


def planted(n, k, seed):
    """`k` subtypes of five codes each, among twenty codes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    return (rng.random((n, 20)) < np.where(np.arange(20) // 5 == labels[:, None], 0.85, 0.04)) * 1.0, labels


@cache
def code_model():
    X = (np.random.default_rng(0).random((150, 20)) < 0.3) * 1.0
    return aid.Surrogate().fit(X, expit(X @ np.linspace(0.6, 1.2, 20) - 5))


@settings(FEW, max_examples=6)
@given(st.integers(2, 4), st.sampled_from([np.asarray, sparse.csr_array]), SEEDS)
def test_subtypes_are_found_numbered_by_size_and_assigned_row_by_row(k, container, seed):
    X, labels = planted(400, k, seed)
    found = aid.subtype(code_model(), container(X), random_state=seed)
    assert found.stable and found.n_subtypes == k and adjusted_rand_score(labels, found.labels) > 0.9
    assert np.all(np.diff(found.summary().patients) <= 3) and found.summary().patients.sum() == len(X)
    np.testing.assert_array_equal(found.assign(X[::-7]), found.labels[::-7])
    for _, marks in found.top_codes().groupby("subtype"):
        assert len({int(name[1:]) // 5 for name in marks.feature}) == 1


@FEW
@given(st.integers(2, 4), st.sampled_from([30, 400]), SEEDS)
def test_shuffled_codes_have_no_subtypes(k, n, seed):
    X = np.random.default_rng(seed).permuted(planted(n, k, seed)[0], axis=0)
    found = aid.subtype(code_model(), X, random_state=seed)
    assert not found.stable and not found.labels.any() and found.top_codes().empty


@pytest.mark.parametrize("n_subtypes", [None, 2])
def test_identical_patients_have_no_subtypes(n_subtypes):
    assert "No stable subtypes" in repr(aid.subtype(code_model(), np.ones((50, 20)), n_subtypes=n_subtypes))


@pytest.mark.parametrize(
    ("low", "step", "read"),
    [
        (1.7e9, 0.37, float),
        (1e-12, 1e-15, float),
        (pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), pd.Timedelta(hours=7), pd.Timestamp),
        (pd.Timedelta(0), pd.Timedelta(minutes=7), pd.Timedelta),
    ],
)
def test_a_printed_mark_selects_the_patients_that_it_counts(low, step, read):
    codes, labels = planted(400, 2, 0)
    steps = 300 * labels + np.random.default_rng(0).integers(200, size=400)
    X = pd.DataFrame(codes[:, :10]).add_prefix("code ").assign(when=low + pd.Series(steps) * step)
    model = aid.Surrogate().fit(X, expit(codes[:, :10].sum(axis=1) / 2 + steps / 100 - 5))
    found = aid.subtype(model, X, n_subtypes=2)
    marks = found.top_codes(11).query("feature == 'when'")
    assert len(marks) == 2
    for mark in marks.itertuples():
        met = (X["when"] > read(mark.value[2:])) == mark.value.startswith(">")
        inside = found.labels == mark.subtype
        assert (met[inside].mean(), met[~inside].mean()) == (mark.share, mark.share_elsewhere)


class Lines(Form):
    """A form of one's own: a straight line in each of the first two columns."""

    def __init__(self, slopes):
        self.slopes = slopes

    def columns(self, target):
        return np.arange(2)

    def intercept(self, target):
        return -4.0

    def contributions(self, schema, values, target):
        return np.nan_to_num(values[:, :2]) * self.slopes

    def scores(self, schema, values):
        return self.contributions(schema, values, 0).sum(axis=1, keepdims=True) - 4


def test_a_form_of_ones_own_is_reviewed_and_customized(tmp_path):
    X, model = patients(1500, 1), surrogate("binary").with_form(Lines(np.array([0.05, 0.5])))
    truth = expit(0.5 * model.decision_function(X) + 0.6 * (X.frailty.to_numpy() - 4))
    y = np.random.default_rng(0).random(len(X)) < truth
    adapted = aid.customize(model, X, y)
    assert np.abs(adapted.risks(X)[:, 0] - truth).mean() < 0.04
    np.testing.assert_allclose(adapted.explain(X).scores, adapted.decision_function(X))
    adapted.save(tmp_path / "local.aid")
    np.testing.assert_array_equal(aid.load(tmp_path / "local.aid").risks(X), adapted.risks(X))
    for each in (model, adapted):
        assert "Effect of age" in aid.report(each, X, tmp_path / "r.html", by="ward", y=y).read_text("utf-8")
        assert "No stable subtypes" in aid.subtype(each, X[:200]).verdict
    assert aid.plot_pair(model, "age", "lactate", ax=Figure().subplots()).get_xlabel() == "age"
    with pytest.raises(ValueError, match="no separate effect of \\['age'\\]"):
        aid.customize(model, X, drop="age")


def test_a_group_of_columns_is_drawn_audited_and_dropped_as_one(tmp_path):
    X = pd.get_dummies(patients(400, 0)[["age", "ward"]])
    wards = [name for name in X if name.startswith("ward")]
    model = aid.Surrogate(groups={"ward": wards}).fit(X, expit(X.age / 30 + 2 * X.ward_icu - 3))
    ax = aid.plot_effect(model, "ward", show_patients=False, ax=Figure().subplots())
    bars = {
        name.get_text(): bar.get_width() for name, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert bars["ward_icu"] - bars.get("ward_day", 0) == pytest.approx(2, abs=0.1)
    assert aid.audit(model, X, by="ward_icu").reliance["status"].tolist() == ["in the rationale"]
    assert "<td>ward " in aid.report(model, X, tmp_path / "r.html", by="ward_icu").read_text("utf-8")
    assert set(aid.subtype(model, X).contributions) <= set(X)
    assert aid.customize(model, X, drop="ward").rationale().feature.tolist() == ["age"]


@pytest.mark.parametrize("event", ["died", "survived"])
def test_outcomes_are_matched_to_classes_by_name(event):
    X = patients(600, 0)[["age"]]
    labels = np.where(np.random.default_rng(0).random(600) < expit((X.age - 55) / 8), "died", "survived")
    box = LogisticRegression().fit(X, labels)
    model = aid.distill(box, X, budget=60, targets=[event], sampler="random", progress=False)
    outcomes = aid.audit(model, X, by=[], y=labels).outcomes.iloc[0]
    assert outcomes["cases"] == (labels == event).sum() and outcomes["auc"] > 0.85
    assert np.mean(aid.customize(model, X, labels).predict(X) == labels) > 0.8


def test_polars_tables_give_what_pandas_tables_do():
    model, X = surrogate("binary"), patients(300, 1)
    y = outcomes(X, "binary", 1)
    theirs, their_y = pl.from_pandas(X.iloc[:, ::-1]), pl.from_pandas(y)
    expected = aid.audit(model, X, by=["ward", "smoker"], y=y).outcomes
    for by in (["ward", "smoker"], theirs[["ward", "smoker"]], ["ward", theirs["smoker"]]):
        pd.testing.assert_frame_equal(aid.audit(model, theirs, by=by, y=their_y["a"]).outcomes, expected)
    np.testing.assert_allclose(
        aid.customize(model, theirs, their_y).risks(X), aid.customize(model, X, y).risks(X)
    )
    found = aid.subtype(model, theirs, n_subtypes=2)
    np.testing.assert_array_equal(found.assign(theirs), aid.subtype(model, X, n_subtypes=2).labels)
