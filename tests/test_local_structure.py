"""The local explainers respect what the user's data and model say: classes, thresholds, groups, units and gaps."""

import re
import warnings

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import aid_nb as aid
from aid_nb.blackbox.client import BudgetExceeded, QueryClient
from aid_nb.blackbox.ledger import LedgerError
from aid_nb.proxies.baselines import Greedy, Parzen
from aid_nb.proxies.coverage import apply_explanations
from aid_nb.proxies.judging import is_trusted, is_trustworthy, neighbourhood_error
from aid_nb.proxies.perturbation import Superpixels
from aid_nb.proxies.tables import Sequences

every_method = pytest.mark.parametrize("method", [aid.Lime, aid.KernelShap, aid.Anchors])


def stays(n=400, seed=0):
    rng = np.random.default_rng(seed)
    wards = rng.choice(["day", "icu", "medical"], n)
    return pd.DataFrame(
        {"age": rng.integers(20, 95, n), "lactate": rng.lognormal(size=n).round(1), "ward": wards}
    )


def risk(rows):
    return expit((np.asarray(rows["age"]) - 60) / 8)


def recording(function, sent):
    return lambda rows: (sent.append(rows), function(rows))[1]


def leading(result):
    return result.to_series().index[0] if isinstance(result, aid.Explanation) else result[0].features[0]


X = stays()
NUMBERS = X[["age", "lactate"]]
DIED = np.random.default_rng(1).random(len(X)) < risk(X)


@pytest.mark.parametrize(
    ("labels", "target", "meant"),
    [
        (("died", "survived"), "died", "died"),
        (("died", "survived"), "survived", "survived"),
        (("died", "survived"), 0, "died"),
        ((2, 1), 1, 1),
        ((1, 0), 0, 0),
        (("yes", "no"), None, "yes"),
    ],
)
def test_a_target_is_a_class_name_before_it_is_a_position(labels, target, meant):
    model = LogisticRegression().fit(NUMBERS, np.where(DIED, *labels))
    expected = model.predict_proba(NUMBERS[:2])[:, list(model.classes_).index(meant)]
    for method in (aid.Lime, aid.KernelShap, Greedy, Parzen):
        why = method(model, NUMBERS[:60]).explain(NUMBERS[:2], target)
        np.testing.assert_allclose(why.predictions, expected)
    why = aid.KernelShap(model, NUMBERS[:60]).explain(NUMBERS[:2], target)
    assert neighbourhood_error(why, model).max() < 0.05


def test_targets_listed_in_another_order_keep_their_meaning():
    order = ["low", "mid", "high"]
    model = LogisticRegression(max_iter=999).fit(NUMBERS, np.array(order)[np.digitize(X.age, [45, 70])])
    row = NUMBERS[X.age > 85][:1]
    why = aid.KernelShap(model, NUMBERS[:30], targets=order).explain(row)
    assert why.target == "high" and why.scores[0] == pytest.approx(model.predict_proba(row).max())
    assert aid.Anchors(model, NUMBERS, targets=order).explain(row)[0].label == "high"


class Cautious(LogisticRegression):
    def predict(self, X):
        return np.where(self.predict_proba(X)[:, 1] > 0.15, *self.classes_[::-1])


@pytest.mark.parametrize(
    "model", [FixedThresholdClassifier(LogisticRegression(), threshold=0.15), Cautious()]
)
@pytest.mark.parametrize("labels", [(1, -1), ("none", "01")])
@pytest.mark.parametrize("logged", [False, True])
def test_anchors_explain_the_classifiers_own_decision(model, labels, logged, tmp_path):
    model.fit(NUMBERS, np.where(DIED, *labels))
    risks = model.predict_proba(NUMBERS)[:, 1]
    rows = NUMBERS.iloc[[np.abs(risks - 0.35).argmin(), risks.argmin()]]
    anchors = aid.Anchors(model, NUMBERS, ledger=tmp_path / "ledger" if logged else None).explain(rows)
    assert anchors.labels.tolist() == list(labels) and not any(anchors.problems)
    assert apply_explanations(anchors, model, NUMBERS).score().precision > 0.95


class Counted:
    """A classifier that notes how many rows each of its methods is sent."""

    def __init__(self):
        self.model = LogisticRegression().fit(NUMBERS, DIED)
        self.classes_, self.sent = self.model.classes_, {"predict": 0, "predict_proba": 0}

    def predict(self, rows):
        self.sent["predict"] += len(rows)
        return self.model.predict(rows)

    def predict_proba(self, rows):
        self.sent["predict_proba"] += len(rows)
        return self.model.predict_proba(rows)


def test_the_ledger_lists_every_row_that_a_classifier_decides():
    model, ledger = Counted(), aid.Ledger()
    explainer = aid.Anchors(model, NUMBERS, budget=5000, ledger=ledger)
    anchors = explainer.explain(NUMBERS[:2])
    assert model.sent == {"predict": ledger.spent(), "predict_proba": 0}
    apply_explanations(anchors, explainer.client, pd.concat([NUMBERS[:50]] * 2))
    why = aid.KernelShap(model, NUMBERS[:20], ledger=ledger).explain(NUMBERS[:1])
    aid.Anchors(model, NUMBERS, ledger=ledger).explain(NUMBERS[:2])
    assert sum(model.sent.values()) == ledger.disclosure().sendings
    assert why.predictions[0] == pytest.approx(model.model.predict_proba(NUMBERS[:1])[0, 1])


def test_a_classifiers_decisions_count_against_the_budget():
    model = Counted()
    anchors = aid.Anchors(model.model, NUMBERS).explain(NUMBERS[:1])
    with pytest.raises(ValueError, match="give its client a ledger"):
        apply_explanations(anchors, QueryClient(model, budget=30), NUMBERS[:30])
    client = QueryClient(model, budget=30, ledger=aid.Ledger())
    apply_explanations(anchors, client, NUMBERS[:30])
    with pytest.raises(BudgetExceeded):
        apply_explanations(anchors, client, NUMBERS[30:60])
    assert model.sent == {"predict": 30, "predict_proba": 0}


def test_a_threshold_moves_every_decision():
    row, young = X[X.age == 52][:1], X[X.age < 45]
    assert 0.2 < risk(row)[0] < 0.5
    anchors = aid.Anchors(risk, X, threshold=0.2).explain(row)
    assert anchors[0].label == 1 and apply_explanations(anchors, risk, X).score().precision > 0.95
    for threshold, survives in ((0.2, False), (None, True)):
        why = aid.KernelShap(risk, young, threshold=threshold).explain(row)
        assert is_trustworthy(why, risk, "age")[0] == is_trusted(why, "age")[0] == survives
    assert Greedy(risk, young, threshold=0.2).explain(row).to_series()["age"] > 0


@every_method
@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.Table.from_pandas])
def test_the_black_box_gets_the_users_kind_of_table(method, convert):
    sent, table = [], convert(X)
    result = method(recording(risk, sent), table).explain(convert(X[X.age > 90].iloc[:1, ::-1]))
    assert leading(result) == "age"
    assert all(type(rows) is type(table) and rows.schema == table.schema for rows in sent)


@every_method
def test_integer_codes_reach_an_embedding(method):
    net = torch.nn.Sequential(
        torch.nn.Embedding(4, 1), torch.nn.Flatten(), torch.nn.Linear(3, 1), torch.nn.Sigmoid()
    )
    net[0].weight.data, net[2].weight.data = torch.arange(4.0)[:, None] - 1.5, torch.tensor([[0.0, 9.0, 0.0]])
    codes = np.random.default_rng(0).integers(3, size=(60, 3))
    assert leading(method(net, codes).explain(np.array([[3.0, 2.0, 0.0]]))) == "x1"


def test_an_unseen_label_keeps_the_column_categorical():
    sent, table = [], X.astype({"ward": "category"})
    aid.KernelShap(recording(risk, sent), table[:9]).explain(X[:1].assign(ward="burns"))
    assert {rows.ward.dtype.name for rows in sent} == {"category"} and sent[0].ward[0] == "burns"


@every_method
@pytest.mark.parametrize("signs", [3, 5, 12])
def test_hours_of_vital_signs_are_perturbed_reading_by_reading(method, signs):
    vitals, sent = np.random.default_rng(0).normal(size=(50, 12, signs)).astype(np.float32), []
    vitals[0, -1, 1] = 2
    last = recording(lambda rows: expit(4 * rows[:, -1, 1]), sent)
    assert leading(method(last, vitals).explain(vitals[:1])) == "x[11,1]"
    assert {(rows.shape[1:], rows.dtype.name) for rows in sent} == {((12, signs), "float32")}


def test_a_tensor_of_sequences_is_sent_as_a_tensor():
    vitals = torch.as_tensor(np.random.default_rng(0).normal(size=(20, 6, 2)))
    assert (
        leading(aid.KernelShap(lambda rows: rows[:, 2, 1].sigmoid(), vitals).explain(vitals[:1])) == "x[2,1]"
    )


def test_sequences_of_unequal_length_are_not_taken_for_images():
    with pytest.raises(ValueError, match="Pad sequences"):
        aid.Lime(len, [np.ones((12, 5)), np.ones((9, 5))])
    assert isinstance(aid.Lime(len, [np.ones((12, 9, 3)), np.ones((9, 9, 3))]).space, Superpixels)


def test_squares_of_grey_levels_are_images_unless_the_user_says_otherwise():
    squares = np.random.default_rng(0).random((9, 8, 8))
    assert isinstance(aid.Lime(len, squares).space, Superpixels)
    assert isinstance(aid.Lime(len, np.zeros((2, 40, 60), np.uint8)).space, Superpixels)
    assert isinstance(aid.Lime(len, Sequences(squares)).space, Sequences)
    halves = Superpixels(np.repeat([3, 7], 32).reshape(8, 8), fill=0)
    why = aid.KernelShap(lambda rows: rows[:, 7, 7], halves).explain(squares[:1])
    assert list(why.to_series().index) == ["superpixel 7"]


def test_few_queries_still_lead_from_the_backgrounds_mean():
    table = np.random.default_rng(0).normal(size=(50, 30))
    explainer = aid.KernelShap(lambda rows: expit(3 * rows[:, 0]), table[1:], n_samples=250)
    why = explainer.explain(table[:1])
    expected = expit(3 * table[0, 0]) - expit(3 * table[1:, 0]).mean()
    np.testing.assert_allclose(why.values[0], np.eye(30)[0] * expected, atol=1e-6)
    assert explainer.queries <= 250


CONTAINERS = {
    "frame": lambda dummies: dummies,
    "sparse frame": lambda dummies: dummies.astype(dict.fromkeys(dummies.columns[2:], pd.SparseDtype(bool))),
    "array": lambda dummies: dummies.to_numpy(float),
    "sparse matrix": lambda dummies: sparse.csr_array(dummies.to_numpy(float)),
}


@every_method
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_record_sent_is_in_one_ward(method, container):
    codes = pd.DataFrame(np.random.default_rng(2).random((len(X), 70)) < 0.05).add_prefix("c")
    table = CONTAINERS[container](pd.get_dummies(X).join(codes))

    def in_icu(rows):
        wards = (rows.toarray() if sparse.issparse(rows) else np.asarray(rows))[:, 2:5].astype(float)
        assert (wards.sum(axis=1) == 1).all()
        return 0.1 + 0.8 * wards[:, 1]

    row = int(np.argmax(X.ward == "icu"))
    result = method(in_icu, table).explain(table[row : row + 1])
    assert leading(result) in ("ward", "x2 ... x4")
    if method is aid.Anchors:
        assert result[0].conditions in (("ward_icu = True",), ("x3 = 1",))
        assert np.array_equal(result[0].covers(table), X.ward == "icu")


@every_method
@pytest.mark.parametrize("as_array", [False, True])
def test_named_groups_are_swapped_whole(method, as_array):
    table = X[["lactate"]].assign(low=X.age, other=X.lactate[::-1].to_numpy(), high=X.age + 40)

    def pressure(rows):
        low, _, high = np.asarray(rows).T
        assert (high - low == 40).all()
        return expit(low - 60)

    table, members, ignored = (
        (table.to_numpy(), [1, 3], [0]) if as_array else (table, ["low", "high"], ["lactate"])
    )
    explainer = method(pressure, table, ignore=ignored, groups={"pressure": members})
    row = X.age.argmax()
    assert leading(explainer.explain(table[row : row + 1])) == "pressure"


RNG = np.random.default_rng(3)
SCALES = {
    "tiny": pd.Series(RNG.random(300) * 1e-12),
    "huge": pd.Series(1.7e9 + RNG.random(300)),
    "float32": pd.Series(RNG.normal(size=300).round(1), dtype="float32"),
    "zoned": pd.Series(
        pd.Timestamp("2024-03-30", tz="Europe/Berlin") + pd.to_timedelta(RNG.integers(9**6, size=300), "s")
    ),
    "duration": pd.Series(pd.to_timedelta(RNG.integers(10**7, size=300), "ms")),
}


@pytest.mark.parametrize("scale", SCALES)
def test_a_printed_rule_selects_the_rules_rows(scale):
    column = SCALES[scale]
    table, middle = column.to_frame("x"), column.sort_values().iloc[150]
    explainer = aid.Anchors(lambda rows: rows.x > middle, table[::2], allow=["x"])
    read = {"M": pd.Timestamp, "m": pd.Timedelta}.get(column.dtype.kind, float)
    for anchor in explainer.explain(table.iloc[[column.argmin(), column.argmax()]]):
        sign, cut = re.fullmatch("x ([≤>]) (.+)", *anchor.conditions).groups()
        assert np.array_equal((column > read(cut)) == (sign == ">"), anchor.covers(table))
    own = explainer.score(table.iloc[[column.argmax()]], {"x": (middle, None)})
    assert own.found and np.array_equal(own.covers(table), column > middle)
    assert np.array_equal(column > read(own.conditions[0].removeprefix("x > ")), column > middle)


def test_a_duration_in_a_rule_needs_its_unit():
    table = SCALES["duration"].to_frame("waited")
    with pytest.raises(ValueError, match="needs a date or a duration"):
        aid.Anchors(lambda rows: rows.waited > pd.Timedelta(0), table).score(table[:1], {"waited": (6, None)})


@pytest.mark.parametrize(
    "rare",
    [
        lambda rows: (rows.age > 86) & (rows.ward == "day") & (rows.lactate > 1.45),
        lambda rows: rows.age.between(53, 55) & (rows.lactate > 2.05),
    ],
)
def test_every_row_of_a_rare_class_gets_an_anchor(rare):
    table, later = stays(1000), stays(20_000, seed=1)
    anchors = aid.Anchors(rare, table).explain(table[rare(table)])
    assert 3 < len(anchors) < 25 and not any(anchors.problems)
    assert min(rare(later)[covered].mean() for covered in anchors.covers(later)) > 0.9


@every_method
def test_only_the_fields_are_sent(method):
    sent, table = [], X.assign(surname=[f"Name{n:05}x" for n in range(len(X))])
    method(recording(risk, sent), table, fields=["ward", "age"]).explain(table[:1])
    assert {tuple(rows) for rows in sent} == {("age", "ward")}


@pytest.mark.parametrize("as_array", [False, True])
def test_a_column_that_the_ledgers_distillation_withheld_stays_home(as_array, tmp_path):
    table, sent, ledger = NUMBERS.iloc[:, ::-1], [], tmp_path / "ledger"
    table, secret = (table.to_numpy(), 0) if as_array else (table, "lactate")
    vendor = recording(lambda rows: expit(np.asarray(rows)[:, -1] / 8 - 7), sent)
    aid.distill(vendor, table, budget=40, ignore=[secret], ledger=ledger)
    aid.Lime(vendor, table, n_samples=50, ledger=ledger).explain(table[:1])
    aid.L2X(vendor, steps=2, ledger=ledger).fit(table)
    with pytest.raises(ValueError, match="keeps back"):
        aid.KernelShap(vendor, table, ledger=ledger, fields=[secret])
    assert {rows.shape[1] for rows in sent} == {1} and np.concatenate(sent).min() >= 20


@every_method
def test_old_answers_are_not_mixed_with_a_changed_black_boxes(method, tmp_path):
    state = {"sign": 1}

    def vendor(rows):
        return expit(state["sign"] * (rows.age - 60) / 8)

    method(vendor, X[:40], ledger=tmp_path / "ledger").explain(X[:1])
    state["sign"] = -1
    for rows in (X[:3], X[50:53]):
        with pytest.raises(LedgerError, match="changed"):
            method(vendor, X[:40], ledger=tmp_path / "ledger").explain(rows)


def test_another_model_cannot_write_into_a_distillations_ledger(tmp_path):
    aid.distill(risk, X, budget=60, ledger=tmp_path / "ledger")
    with pytest.raises(LedgerError, match="changed"):
        aid.Lime(lambda rows: 1 - risk(rows), X, n_samples=50, ledger=tmp_path / "ledger").explain(X[:1])


def declines_the_oldest(rows):
    return np.where(rows.age > 85, np.nan, risk(rows))


def declines_at_random(rows):
    return np.where(pd.util.hash_pandas_object(rows, index=False) % 10 == 0, np.nan, risk(rows))


@every_method
@pytest.mark.parametrize("vendor", [declines_the_oldest, declines_at_random])
@pytest.mark.parametrize("budget", [None, 50_000])
def test_rows_without_an_answer_neither_wreck_nor_bias(method, vendor, budget):
    scored = X[~np.isnan(vendor(X))]
    rows = pd.concat([X.drop(scored.index)[:1], scored[scored.age.between(75, 80)][:1]])
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = method(vendor, X, budget).explain(rows)
    assert "no answer for this row" in result.problems[0] and result.problems[1] is None
    assert any("rest on the rows that it can score" in str(warning.message) for warning in caught)
    if method is aid.Anchors:
        assert result[1].features == ("age",) and result[1].coverage > 0.3
        assert apply_explanations(result[1:], vendor, X).score().precision > 0.95
    else:
        whole = method(risk, scored).explain(rows[1:])
        np.testing.assert_allclose(
            result.values[1:], whole.values, atol=1e-9 if method is aid.KernelShap else 0.08
        )
        assert neighbourhood_error(result[1], vendor)[0] < 0.1
