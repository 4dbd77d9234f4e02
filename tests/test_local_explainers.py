"""LIME, KernelSHAP and Anchors on awkward inputs, under budgets and through failures."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

import aid_nb as aid
from aid_nb.blackbox.client import BudgetExceeded
from aid_nb.data.codes import from_matrix
from aid_nb.proxies.neighbourhood import subsets

every_method = pytest.mark.parametrize("method", [aid.Lime, aid.KernelShap, aid.Anchors])


class Spy:
    def __init__(self, function):
        self.function, self.batches = function, []

    def __call__(self, rows):
        self.batches.append(rows)
        return self.function(rows)


def main_features(result):
    """The feature that each row's explanation rests on most."""
    if isinstance(result, aid.Explanation):
        return [result[row].to_series().index[0] for row in range(len(result))]
    return [anchor.features[0] for anchor in result]


def summary(result):
    return result.values.tolist() if isinstance(result, aid.Explanation) else list(map(str, result))


@pytest.fixture
def patients():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "lactate": np.where(rng.random(120) < 0.4, np.nan, rng.lognormal(size=120)),
            "ward": pd.Categorical(rng.choice(["icu", "day", None], 120)),
            "town": rng.choice(["Zürich", "東京"], 120),
            "visits": pd.array(rng.choice([0, 1, 2, None], 120), "Int64"),
            "admitted": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(0, 9, 120), "D"),
            "constant": 1,
            "empty": np.nan,
        },
        index=[f"P{i}" for i in range(120)],
    )


def unmeasured(rows):
    return np.where(rows["lactate"].isna(), 0.9, 0.1)


@every_method
def test_a_messy_table_reaches_the_black_box_with_its_dtypes(method, patients):
    spy = Spy(unmeasured)
    rows = patients[patients.lactate.isna()].iloc[:2, ::-1]
    assert main_features(method(spy, patients).explain(rows)) == ["lactate"] * 2
    assert all(batch.dtypes.equals(patients.dtypes) for batch in spy.batches)
    assert not pd.concat(spy.batches).duplicated().any()


@every_method
def test_an_array_of_objects_is_a_table(method, patients):
    X = patients[["town", "lactate"]].to_numpy()
    result = method(lambda rows: np.where(rows[:, 0] == "東京", 0.9, 0.1), X).explain(X[:2])
    assert main_features(result) == ["x0"] * 2


@every_method
def test_identifiers_are_refused_or_withheld(method, patients):
    spy, named = Spy(unmeasured), patients.assign(mrn=range(5000, 5120))
    with pytest.raises(ValueError, match="'mrn'"):
        method(spy, named)
    method(spy, named, id_column="mrn", ignore=["town"]).explain(named[:1])
    assert all(list(batch) == list(patients.drop(columns="town")) for batch in spy.batches)
    assert all(batch.index.equals(pd.RangeIndex(len(batch))) for batch in spy.batches)


@every_method
def test_an_ignored_column_of_an_array_is_not_sent(method):
    X, spy = np.random.default_rng(0).normal(size=(50, 3)), Spy(lambda rows: expit(9 * rows[:, 1]))
    assert main_features(method(spy, X, ignore=[0]).explain(X[[X[:, 2].argmax()]])) == ["x2"]
    assert {batch.shape[1] for batch in spy.batches} == {2}


@every_method
def test_a_row_does_not_depend_on_its_batch_and_a_seed_repeats(method):
    X = np.random.default_rng(0).normal(size=(300, 12))

    def explain(rows, seed=0):
        return method(lambda rows: expit(rows[:, :4].sum(axis=1)), X[:100], random_state=seed).explain(rows)

    assert summary(explain(X[200:204])[2:3]) == summary(explain(X[202:203]))
    assert summary(explain(X[202:203], seed=1)) != summary(explain(X[202:203]))


@every_method
def test_one_hard_row_loses_only_itself(method, patients):
    def picky(rows):
        if (rows.town == "Oslo").any():
            raise ValueError("unknown label")
        return unmeasured(rows)

    rows = patients[patients.lactate.isna()][:3].assign(town=["Zürich", "Oslo", "東京"])
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        result = method(picky, patients).explain(rows)
    assert [problem is None for problem in result.problems] == [True, False, True]
    assert main_features(result[::2]) == ["lactate"] * 2
    assert sorted(aid.submodular_pick(result, 3, rows=patients)) == [0, 2]


@every_method
def test_a_budget_is_kept_and_a_ledger_resumes(method, patients, tmp_path):
    spy, ledger = Spy(unmeasured), tmp_path / "vendor.ledger"
    first = method(spy, patients, budget=1200, ledger=ledger).explain(patients[:2])
    sent = sum(map(len, spy.batches))
    assert 0 < sent <= 1200 and not any(first.problems)
    assert summary(method(spy, patients, budget=1200, ledger=ledger).explain(patients[:2])) == summary(first)
    with pytest.raises(BudgetExceeded, match="needs at least"):
        method(spy, patients, budget=4).explain(patients[:2])
    assert sent < sum(map(len, spy.batches)) <= sent + 20  # a few are replayed
    assert len(pd.concat(spy.batches).drop_duplicates()) == sent


@every_method
def test_a_hosted_black_box_needs_a_ledger_and_is_left_alone_when_down(method, tmp_path):
    class Down(Spy):
        hosted, identity, batch_size, version = True, "vendor", 1000, None

    def refuse(rows):
        raise ConnectionError("down")

    down, X = Down(refuse), np.random.default_rng(0).normal(size=(60, 3))
    with pytest.raises(ValueError, match="ledger"):
        method(down, X)
    with pytest.raises(ConnectionError):
        method(down, X, budget=50_000, ledger=tmp_path / "vendor.ledger").explain(X)
    assert len(down.batches) <= 6


@every_method
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_rare_code_is_found_in_a_sparse_table(method, as_frame):
    rng = np.random.default_rng(0)
    dense = rng.random((150, 100)) < np.geomspace(0.2, 0.02, 100)
    dense[:, 99] = np.arange(150) < 2
    X = sparse.csr_array(dense, dtype=np.float32)
    X = from_matrix(X, range(150), [f"x{j}" for j in range(100)]) if as_frame else X

    def risk(rows):
        assert type(rows) is type(X)
        return 0.1 + 0.8 * (rows["x99"].to_numpy() if as_frame else rows[:, [99]].toarray()[:, 0])

    result = method(risk, X).explain(X[:1])
    assert main_features(result) == ["x99"]
    applied = result.covers(X) if method is aid.Anchors else result.predict(X) > 0.5
    assert applied[0].tolist() == dense[:, 99].tolist()


@every_method
def test_short_and_non_latin_texts(method):
    def praise(texts):
        return [0.9 if any(word in text for word in ("好", "अच्छा", "good")) else 0.1 for text in texts]

    texts = ["good", "这个很好吃", "खाना अच्छा है", "", " ?! "]
    result = method(praise, texts).explain(pd.Series(texts, index=range(5, 10)))
    assert main_features(result[:3]) == ["good", "好", "अच्छा"]
    assert not any(result.problems)


@every_method
def test_a_text_past_the_limit_is_refused_unsent(method):
    spy = Spy(len)
    with pytest.raises(ValueError, match="limit is 2,000"):
        method(spy, aid.Words()).explain(" ".join(f"w{i}" for i in range(2001)))
    assert not spy.batches


@every_method
@pytest.mark.parametrize("shape", [(12, 12), (12, 12, 1), (3, 12, 12)])
def test_grey_and_channel_first_images(method, shape):
    image = np.zeros((12, 12), np.uint8)
    image[:6, :6] = 255
    image = np.broadcast_to(image[..., None] if shape[-1] == 1 else image, shape)
    spy = Spy(lambda images: images.reshape(len(images), -1)[:, 0] / 255)
    assert main_features(method(spy, aid.Superpixels(4)).explain(image[None])) == ["superpixel 0"]
    assert {(batch.shape[1:], batch.dtype.name) for batch in spy.batches} == {(shape, "uint8")}


def test_anchors_keep_their_guarantee_where_it_is_hardest():
    """Every rule has precision 0.94, so any anchor that is found is false."""

    def found(seed):
        X = np.random.default_rng(seed).random((4000, 2))
        X[0] = 0.5

        def noise(rows):
            return (rows.sum(axis=1) * 1e6 + 0.1) % 1 < 0.94

        explainer = aid.Anchors(noise, X, confidence=0.9, max_queries=4000, random_state=seed)
        return explainer.explain(X[:1])[0].found

    assert sum(map(found, range(40))) <= 4


@pytest.mark.parametrize(("measurements", "flags"), [(10, 30), (60, 0)])
def test_anchors_find_a_label_in_the_tail_of_a_wide_table(measurements, flags):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2000, measurements)), rng.random((2000, flags)) < 0.3])
    X[0, :2] = 3, 1
    anchor = aid.Anchors(lambda rows: (rows[:, 0] > 1.6) & (rows[:, 1] > -0.5), X).explain(X[:1])[0]
    assert anchor.found and anchor.features == ("x0", "x1")


def test_anchors_prove_a_wide_rule_that_is_only_just_precise_enough():
    """The word "bleed" alone has precision 31/32; with one of five other words it is perfect, and covers half as much."""

    def alerts(texts):
        return ["bleed" in text and any(word in text.split() for word in "abcde") for text in texts]

    anchors = [
        aid.Anchors(alerts, aid.Words(), random_state=seed).explain("a b bleed c d e")[0]
        for seed in range(20)
    ]
    assert all(anchor.found for anchor in anchors)
    assert sum(anchor.features == ("bleed",) for anchor in anchors) >= 14


def test_anchors_find_an_interaction_that_the_guide_cannot_express():
    X = np.random.default_rng(0).integers(2, size=(2000, 8))
    anchors = aid.Anchors(lambda rows: rows[:, 2] ^ rows[:, 5], X).explain(X[:6])
    assert [anchor.features for anchor in anchors] == [("x2", "x5")] * 6


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(1, 8), st.integers(0, 1000))
def test_kernel_shap_equals_the_definition(d, n, seed):
    rng = np.random.default_rng(seed)
    X, table = rng.integers(3, size=(n + 1, d)), rng.random((3,) * d)

    def risk(rows):
        return table[tuple(rows.T)]

    def worth(S):
        return risk(np.where(np.isin(np.arange(d), S), X[0], X[1:])).mean()

    exact = [
        sum(
            (worth([*S, j]) - worth(S)) / (d * comb(d - 1, size))
            for size in range(d)
            for S in combinations(set(range(d)) - {j}, size)
        )
        for j in range(d)
    ]
    np.testing.assert_allclose(aid.KernelShap(risk, X[1:]).explain(X[:1]).values[0], exact, atol=1e-10)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 25), st.integers(1, 30), st.integers(52, 3000))
def test_kernel_shap_is_exact_for_a_linear_model_at_any_size(d, n, n_samples):
    rng = np.random.default_rng(n_samples)
    X, slopes = rng.integers(2, size=(n + 1, d)), rng.random(d) / d
    explainer = aid.KernelShap(lambda rows: rows @ slopes, X[[1] * n], n_samples=n_samples)
    np.testing.assert_allclose(explainer.explain(X[:1]).values[0], (X[0] - X[1]) * slopes, atol=1e-6)
    assert explainer.queries <= n_samples


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 400), st.integers(0, 1000))
def test_subsets_keep_their_number_and_their_total_weight(d, n, seed):
    rng = np.random.default_rng(seed)
    mass = rng.random(d + 1)
    masks, weights = subsets(mass, n, rng)
    assert len(masks) == min(n, 2**d)
    assert weights.sum() == pytest.approx(mass.sum())
