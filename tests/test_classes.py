"""A risk belongs to the class whose name it bears, however the classes are ordered or delivered."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import aid_nb as aid
from aid_nb.blackbox.client import QueryClient, expected_targets
from aid_nb.blackbox.protocols import read_predictions, read_tensors
from aid_nb.core.outcomes import read_outcomes

X = np.random.default_rng(0).normal(size=(200, 3))
RISK = expit(3 * X[:, 0])
DIED = RISK > 0.5
FATES = np.where(DIED, "died", "survived")
GRADES = ["low", "medium", "high"]


class Classifier:
    def __init__(self, columns):
        self.classes_, self.columns = np.array(list(columns)), np.column_stack(list(columns.values()))

    def predict_proba(self, rows):
        return self.columns


def served(reply, read=read_predictions):
    return lambda rows: read(reply, None)


def records(columns):
    return pd.DataFrame(columns).to_dict("records")


def matrix(columns):
    return pd.DataFrame(columns).to_numpy().tolist()


def tensors(columns):
    scores = {"name": "probabilities", "shape": [len(X), len(columns)], "data": matrix(columns)}
    return {"outputs": [scores, {"name": "classes", "shape": [len(columns)], "data": list(columns)}]}


DELIVERIES = {
    "classes_": Classifier,
    "pandas": lambda columns: lambda rows: pd.DataFrame(matrix(columns), columns=pd.Index(columns, object)),
    "polars": lambda columns: lambda rows: pl.DataFrame({str(k): v for k, v in columns.items()}),
    "dict": lambda columns: lambda rows: columns,
    "records": lambda columns: served(records(columns)),
    "listed once": lambda columns: served({"classes": list(columns), "predictions": matrix(columns)}),
    "listed by row": lambda columns: served(
        [{"classes": list(columns), "scores": r} for r in matrix(columns)]
    ),
    "ranked": lambda columns: served(
        [[{"label": k, "score": v} for k, v in r.items()] for r in records(columns)]
    ),
    "tensors": lambda columns: served(tensors(columns), read_tensors),
}
each_delivery = pytest.mark.parametrize("deliver", DELIVERIES.values(), ids=DELIVERIES)


def either_order(columns):
    return [dict(order) for order in itertools.permutations(columns.items())]


@each_delivery
def test_a_named_event_is_that_class_and_an_unnamed_one_keeps_its_own_name(deliver):
    truth = {"died": RISK, "survived": 1 - RISK}
    for columns, targets in itertools.product(either_order(truth), [None, *truth, *either_order(truth)]):
        client = QueryClient(deliver(columns), targets=targets)
        for _ in range(2):  # the second reply is read under the task that the first settled
            assert np.allclose(client.ask(X), np.column_stack([truth[name] for name in client.targets]))
        assert not isinstance(targets, str) or client.targets == [targets]
    with pytest.raises(ValueError, match="cannot be matched"):
        QueryClient(deliver(truth), targets=["mortality"]).ask(X)


@each_delivery
@pytest.mark.parametrize(
    "pair",
    [("Yes", "no"), (1, 0), (True, False), ("POS", "neg"), ("ja", "nein"), ("p_1", "p_0"), (1, -1)],
    ids=str,
)
def test_a_yes_is_the_event_in_either_order(deliver, pair):
    for columns in either_order(dict(zip(pair, [RISK, 1 - RISK], strict=True))):
        for targets in None, ["stroke"], ["well", "stroke"], ["yes", "no"]:
            client = QueryClient(deliver(columns), targets=targets)
            assert np.allclose(client.ask(X), RISK[:, None])
            assert np.array_equal(client.labels(X) == client.classes[1], DIED)


@each_delivery
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(theirs=st.permutations(GRADES), ours=st.permutations(GRADES), picked=st.integers(1, 3))
def test_classes_come_in_the_order_of_targets(deliver, theirs, ours, picked):
    truth = pd.DataFrame(softmax(X, axis=1), columns=GRADES)
    client = QueryClient(deliver({name: truth[name].to_numpy() for name in theirs}), targets=ours[:picked])
    for _ in range(2):
        assert np.allclose(client.ask(X), truth[ours[:picked]]) and client.targets == ours[:picked]


@pytest.mark.parametrize(
    ("labels", "targets"),
    [
        (("died", "survived"), ["died"]),
        (("transferred", "referred"), ["transferred"]),
        (("Positive", "Negative"), None),
        (("Negative", "Positive"), ["negative"]),
        (("yes", "no"), ["yes", "no"]),
        ((1, 2), [2, 1]),
        ((1, -1), [-1, 1]),
    ],
)
def test_decisions_are_read_by_name_even_when_a_batch_has_one_label(labels, targets):
    client = QueryClient(lambda rows: np.where(rows[:, 0] > 0, *labels), targets=targets)
    assert np.array_equal(client.ask(X)[:, 0], DIED)
    assert client.ask(X[DIED]).all() and not client.ask(X[~DIED]).any()


def test_labels_that_could_mean_either_are_refused():
    for labels, targets in (("died", "survived"), None), (("died", "survived"), ["dead"]), ((1, -1), None):
        with pytest.raises(ValueError, match="in targets"):
            QueryClient(lambda rows, labels=labels: np.where(rows[:, 0] > 0, *labels), targets=targets).ask(X)


def test_one_of_several_separate_risks_can_be_picked_and_a_single_column_keeps_its_name():
    client = QueryClient(lambda rows: {"stroke": RISK**2, "death": RISK}, targets="death")
    assert np.allclose(client.ask(X)[:, 0], RISK) and np.allclose(client.ask(X)[:, 0], RISK)
    client = QueryClient(lambda rows: pd.DataFrame({"survived": 1 - RISK}))
    assert client.ask(X).shape == (len(X), 1) and client.targets == ["survived"]


def test_each_output_of_a_forest_has_its_own_event():
    y = np.column_stack([FATES, np.where(X[:, 1] > 0, "Yes", "no")])
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    died, stroke = (each[:, 0] for each in forest.predict_proba(X))
    assert np.allclose(
        QueryClient(forest, targets=["died", "stroke"]).ask(X), np.column_stack([died, stroke])
    )
    client = QueryClient(forest)
    assert np.allclose(client.ask(X), np.column_stack([1 - died, stroke]))
    assert client.targets == ["y0 survived", "y1"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_targets_are_known_before_a_query_only_where_that_is_safe():
    fitted = LogisticRegression().fit(X, FATES)
    assert expected_targets(fitted, "auto", None).targets == ["survived"]
    with pytest.raises(ValueError, match="cannot be matched"):
        expected_targets(fitted, "auto", ["death"])
    network = MLPClassifier(2, max_iter=5, random_state=0).fit(X, X[:, :2] > 0)
    assert expected_targets(network, "auto", None) is expected_targets(np.exp, "auto", None) is None
    QueryClient(client := network, ledger=(ledger := aid.Ledger())).ask(X)
    assert expected_targets(client, "auto", None, ledger).targets == ["y0", "y1"]


@pytest.mark.parametrize("target", ["died", "survived"])
def test_a_surrogate_of_either_class_predicts_and_scores_the_black_boxs_labels(target):
    fitted = LogisticRegression().fit(X, FATES)
    column = list(fitted.classes_).index(target)
    models = aid.distill(fitted, X, budget=60, targets=[target]), aid.Surrogate(targets=target).fit(X, FATES)
    for model in models:
        assert model.targets_ == [target] == [model.classes_[1]]
        assert np.corrcoef(model.risks(X)[:, 0], fitted.predict_proba(X)[:, column])[0, 1] > 0.85
        assert np.mean(model.predict(X) == FATES) > 0.9
        assert min(model.score(X, FATES), model.score(X, fitted.predict_proba(X))) > 0.9
        outcomes = read_outcomes(pl.Series(FATES), X, model.targets_, classes=model.classes_)
        assert np.array_equal(outcomes[:, 0], target == FATES)


def test_a_ledger_of_format_1_is_read_by_name(tmp_path):
    """The fixture is this call with a budget of 40, from the release that took the second column for "died"."""
    path = shutil.copy(Path(__file__).parent / "fixtures" / "format_1_died.ledger", tmp_path / "ledger")

    def vendor(rows):
        return pd.DataFrame({"died": expit(3 * rows[:, 0]), "survived": expit(-3 * rows[:, 0])})

    for black_box, budget in (None, 40), (vendor, 60):
        model = aid.distill(black_box, X, budget=budget, targets=["died"], ledger=path)
        assert np.corrcoef(model.risks(X)[:, 0], RISK)[0, 1] > 0.95
        assert model.ledger_.spent() == budget


@pytest.mark.parametrize("order", [["died", "survived"], ["survived", "died"]])
def test_a_vendors_file_is_read_by_name(order):
    options = {"ledger": aid.Ledger(), "targets": ["died"]}
    batch = aid.ask(X, 60, rounds=1, **options)
    scores = batch.assign(died=expit(3 * batch.x0), survived=expit(-3 * batch.x0))
    aid.tell(options["ledger"], scores[["request_id", *order]])
    model = aid.distill(None, X, 60, **options)
    assert model.targets_ == ["died"] and np.corrcoef(model.risks(X)[:, 0], RISK)[0, 1] > 0.95
