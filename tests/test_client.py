"""The client under black boxes of every kind, and under their faults."""

import datetime
import decimal
import pickle
import traceback

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from aid_nb.blackbox.client import BudgetExceeded, QueryClient
from aid_nb.blackbox.ledger import Ledger, LedgerError
from aid_nb.blackbox.replies import ReplyError
from aid_nb.core.rows import as_rows, take

X = np.random.default_rng(0).normal(size=(60, 3))
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


class Hosted:
    hosted, batch_size, version = True, 10, "1"

    def __init__(self, identity="http://127.0.0.1/model"):
        self.identity, self.batches = identity, []

    def __call__(self, rows):
        self.batches.append(len(rows))
        return 1 / (1 + np.exp(-rows[:, 0]))


@seeded
@given(
    calls=st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=25), max_size=6),
    budget=st.integers(0, 30),
    batch_size=st.integers(1, 8),
    with_ledger=st.booleans(),
)
def test_no_record_is_paid_twice_or_past_the_budget(calls, budget, batch_size, with_ledger):
    sent = []

    def black_box(rows):
        sent.extend(rows[:, 0])
        return rows[:, 0] / 30

    client = QueryClient(black_box, budget, Ledger() if with_ledger else None, batch_size=batch_size)
    for call in calls:
        rows = np.array(call)[:, None]
        if len(set(sent) | set(call)) > budget:
            with pytest.raises(BudgetExceeded):
                client.ask(rows)
        else:
            assert np.array_equal(client.ask(rows), rows / 30)
        assert len(sent) == len(set(sent)) == client.spent <= budget


@seeded
@given(k=st.integers(2, 8), decimals=st.integers(1, 6), batch_size=st.integers(1, 9), classes=st.booleans())
def test_the_task_depends_on_neither_batches_nor_rounding(k, decimals, batch_size, classes):
    rng = np.random.default_rng(k)
    scores = rng.dirichlet(np.ones(k), 40)
    if not classes:
        scores[1:] = rng.random((39, k))  # the first row sums to 1 by accident
    client = QueryClient(lambda rows: scores[rows[:, 0]].round(decimals), 40, batch_size=batch_size)
    client.ask(np.arange(30)[:, None])
    expected = "multilabel" if not classes else "binary" if k == 2 else "multiclass"
    for row in range(30, 40):
        assert client.ask(np.array([[row]])).shape == (1, 1 if expected == "binary" else k)
        assert client.task == expected


def test_a_wrong_guess_of_the_task_costs_nothing():
    scores, ledger = np.array([[0.0, 1.0], [1.0, 1.0]]), Ledger()
    client = QueryClient(lambda rows: scores[rows[:, 0]], ledger=ledger)
    client.ask(np.array([[0]]))
    with pytest.raises(ReplyError, match='task="multilabel"'):
        client.ask(np.array([[1]]))
    assert np.array_equal(
        QueryClient(None, ledger=ledger, task="multilabel").ask(np.array([[0], [1]])), scores
    )


def test_fitted_classifiers_name_their_targets():
    grades = np.array(["high", "low", "middle"])[X.argmax(axis=1)]
    classifier = LogisticRegression().fit(X, grades)
    client = QueryClient(classifier)
    assert np.allclose(client.ask(X), classifier.predict_proba(X))
    assert (client.task, client.targets) == ("multiclass", ["high", "low", "middle"])
    assert np.array_equal(client.labels(X), classifier.predict(X))
    assert np.array_equal(QueryClient(classifier.predict, 60).labels(X), classifier.predict(X))

    assert np.array_equal(
        QueryClient(classifier.predict).ask(X).argmax(axis=1), classifier.predict_proba(X).argmax(axis=1)
    )

    forest = RandomForestClassifier(5, random_state=0).fit(X, X > 0)
    client = QueryClient(forest)
    assert np.array_equal(client.ask(X[:3]), np.array(forest.predict_proba(X[:3]))[:, :, 1].T)
    assert client.task == "multilabel"


def test_a_torch_module_is_asked_in_evaluation_mode_and_left_as_it_was():
    import torch

    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, 1), torch.nn.Sigmoid())
    risks = QueryClient(module, 60, Ledger()).ask(pd.DataFrame(X))
    assert module.training
    assert np.allclose(risks, module.eval()(torch.tensor(X).float()).detach(), atol=1e-6)


def test_named_columns_are_matched_across_batches():
    def black_box(rows):
        reply = pd.DataFrame({"death": np.full(len(rows), 0.1), "sepsis": 0.6})
        return reply if len(rows) > 1 else reply[["sepsis", "death"]]

    client = QueryClient(black_box, batch_size=2)
    assert client.ask(X[:3]).tolist() == [[0.1, 0.6]] * 3 and client.targets == ["death", "sepsis"]


@pytest.mark.parametrize(
    "black_box",
    [
        lambda rows: rows.astype(float),
        lambda rows: rows.town,
        lambda rows: rows,
        lambda rows: {}[rows.town[0]],
        lambda rows: open(rows.town[0]),  # noqa: SIM115
        lambda rows: int(f"row {rows.lactate.round(1)[0]}"),
    ],
)
def test_errors_never_repeat_a_record(black_box):
    rows = pd.DataFrame({"town": ["Ottoville", "Ottoville"], "lactate": [7.3141, 7.3142]})
    with pytest.raises(Exception, match="black box|reply") as caught:
        QueryClient(black_box, 5, Ledger()).ask(rows)
    logged = "".join(traceback.format_exception(caught.value))
    assert "Ottoville" not in logged and "7.3" not in logged


def test_a_harmless_error_passes_unchanged():
    def offline(rows):
        raise ConnectionError("the licence server is down")

    with pytest.raises(ConnectionError, match="licence server"):
        QueryClient(offline).ask(X)


def test_a_hosted_model_needs_a_budget_and_a_ledger_on_disk(tmp_path):
    for options in ({}, {"budget": 5}, {"budget": 5, "ledger": Ledger()}, {"ledger": tmp_path / "a"}):
        with pytest.raises(ValueError, match="ledger on disk"):
            QueryClient(Hosted(), **options)
    QueryClient(hosted := Hosted(), 60, tmp_path / "a", batch_size=50).ask(X)
    assert max(hosted.batches) == 10


def test_another_model_or_version_is_refused(tmp_path):
    QueryClient(Hosted(), 60, tmp_path / "a").ask(X[:20])
    with pytest.raises(LedgerError, match="another black box"):
        QueryClient(Hosted("http://127.0.0.1/other"), 60, tmp_path / "a")

    Ledger(tmp_path / "a").vouch()
    moved = Hosted("http://127.0.0.1/other")
    moved.version = "2"
    with pytest.raises(LedgerError, match="version changed from 1 to 2"):
        QueryClient(moved, 60, tmp_path / "a").ask(X)
    assert len(Ledger(tmp_path / "a").answers) == 20


def test_a_wrapper_may_be_mended_after_a_failure_but_the_model_may_not_change():
    first, second = (LogisticRegression(C=strength).fit(X, X[:, 0] > 0) for strength in (1, 2))
    ledger = Ledger()
    with pytest.raises(ReplyError, match="got 43 rows"):
        QueryClient(lambda rows: first.predict_proba(rows[:17]), 60, ledger).ask(X)
    with pytest.raises(LedgerError, match="has changed"):
        QueryClient(second, 60, ledger).ask(X)
    QueryClient(first, 60, ledger).ask(X)
    assert ledger.spent() == len(ledger.answers) == 60


RISKS = 1 / (1 + np.exp(-X[:, 0]))
SHAPES = {
    "risks": lambda risk: risk,
    "two columns": lambda risk: [1 - risk, risk],
    "records": lambda risk: {"no": 1 - risk, "yes": risk},
    "text": lambda risk: f"{100 * risk:.9f} %",
}


@pytest.mark.parametrize("batch_size", [1, 25])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    "gap", [None, np.nan, pd.NA, -1, -999.0, 999, np.inf, "", "N/A", "Error: too young"], ids=str
)
def test_a_patient_without_a_score_is_unanswered_and_nothing_is_paid_twice(gap, shape, batch_size):
    sent, ledger, unscored = [], Ledger(), np.arange(60) % 4 == 0

    def black_box(rows):
        sent.extend(rows[:, 0])
        return [gap if unscored[i] else shape(RISKS[i]) for i in rows[:, 0]]

    rows = np.arange(60)[:, None]
    for client in QueryClient(black_box, 60, ledger, batch_size=batch_size), QueryClient(None, 60, ledger):
        np.testing.assert_allclose(client.ask(rows, gaps=True)[:, 0], np.where(unscored, np.nan, RISKS))
    assert sorted(sent) == list(range(60)) and len(ledger.declined) == 15
    free = QueryClient(black_box, batch_size=batch_size)
    with pytest.raises(ReplyError, match="15 of 60"):
        free.ask(rows)
    assert np.array_equal(pd.isna(free.labels(rows, gaps=True)), unscored)


@pytest.mark.parametrize("gap", [{"risk": None, "reason": "too young"}, {"error": "too young"}, {"risk": -1}])
def test_a_record_may_say_why_it_has_no_score(gap):
    risks = QueryClient(lambda rows: [gap, {"risk": 0.2}]).ask(X[:2], gaps=True)
    np.testing.assert_array_equal(risks, [[np.nan], [0.2]])


@pytest.mark.parametrize(
    "scale",
    [
        lambda z: z,
        lambda z: 50 + 10 * z,
        lambda z: np.round(50 + 10 * z),
        np.round,
        np.sign,
        lambda z: z * np.nan,
    ],
)
def test_a_wrong_scale_or_a_silent_vendor_is_refused_early_and_can_be_mended(scale):
    ledger = Ledger()
    with pytest.raises(ReplyError, match=r"outside 0\.\.1|no score"):
        QueryClient(lambda rows: scale(2 * rows[:, 0]), 60, ledger).ask(X, gaps=True)
    assert ledger.spent() == 17
    assert np.allclose(QueryClient(Hosted().__call__, 60, ledger).ask(X)[:, 0], RISKS)


def test_a_label_of_minus_one_stays_a_label():
    assert set(QueryClient(lambda rows: np.sign(rows[:, 0]), batch_size=1).labels(X)) == {-1, 1}


MIXED = pl.DataFrame(
    {
        "age": pl.Series([71, None, 58], dtype=pl.Int16),
        "count": [2**60 + 1, None, 3],
        "lactate": pl.Series([1.5, None, 2], dtype=pl.Float32),
        "ratio": [0.5, np.nan, 1],
        "smoker": [True, None, False],
        "town": ["Aach", None, "Ulm"],
        "ward": pl.Series(["icu", None, "day"], dtype=pl.Enum(["icu", "theatre", "day"])),
        "unit": pl.Series(["a", "b", None], dtype=pl.Categorical),
        "day": [datetime.date(2024, 1, 31), None, datetime.date(1950, 1, 1)],
        "seen": pl.Series([0, None, 10**12]).cast(pl.Datetime("ms", "Asia/Tokyo")),
        "waited": pl.Series([5, None, 7]).cast(pl.Duration("us")),
        "dose": [decimal.Decimal("1.25"), None, decimal.Decimal("2.50")],
    }
)


@pytest.mark.parametrize("picked", [[2, 0, 1], [1]])
@pytest.mark.parametrize("table", [MIXED, MIXED.lazy(), MIXED.to_arrow()], ids=["polars", "lazy", "arrow"])
def test_the_black_box_gets_the_users_container_types_and_values(table, picked):
    received = []
    client = QueryClient(lambda rows: received.append(rows) or np.full(len(rows), 0.5), 3, like=table)
    client.ask(take(as_rows(table), np.array(picked)).drop(columns="town"))
    (rows,), expected = received, MIXED[picked].drop("town")
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        assert rows.schema == expected.schema and rows.equals(expected)
    else:
        assert rows.schema.types == expected.to_arrow().schema.types
        assert str(rows.to_pydict()) == str(expected.to_arrow().to_pydict())
    assert b"Aach" not in pickle.dumps(client.like)


def test_tensors_and_sparse_formats_come_back_too():
    import torch

    for table in torch.tensor(X, dtype=torch.float32), sparse.csc_array(X):
        received = []
        QueryClient(lambda rows, got=received: got.append(rows) or RISKS, like=table).ask(as_rows(table))
        assert (type(received[0]), received[0].dtype) == (type(table), table.dtype)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array, lambda codes: codes * 1.0])
def test_a_torch_module_gets_integers_only_if_it_needs_them(container):
    import torch
    from torch import nn

    codes = np.random.default_rng(0).integers(5, size=(20, 3))
    embedding = nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(6, 1), nn.Sigmoid())
    linear = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    for module, rows in (embedding, torch.tensor(codes)), (linear, torch.tensor(codes).float()):
        assert np.allclose(QueryClient(module).ask(container(codes)), module(rows).detach())
