"""What `distill` sends, and what it refuses to."""

import inspect
import pickle
import shutil
import sqlite3
from pathlib import Path
from typing import get_overloads

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import aid_nb as aid
from aid_nb.blackbox.ledger import LedgerError, VendorChanged
from aid_nb.distillation.history import History

FIXTURE = Path(__file__).parent / "fixtures" / "format_1.ledger"


def make_stays(n=600):
    rng = np.random.default_rng(0)
    columns = {
        "mrn": rng.integers(n // 2, size=n),
        "age": rng.integers(18, 95, n),
        "lactate": rng.lognormal(size=n).astype("float32"),
        "sodium": pd.array(rng.integers(125, 150, n), dtype="Int64"),
        "unit": pd.Categorical(rng.choice(["icu", "medical", "surgical"], n)),
        "note": [f"seen at home on day {day}" for day in range(n)],
    }
    return pd.DataFrame(columns, index=[f"bed {row}" for row in range(n)])


STAYS = make_stays()
OPTIONS = {"budget": 60, "id_column": "mrn", "ignore": ["note"]}
FIELDS = ["age", "lactate", "sodium", "unit"]


def risk(rows):
    return expit((rows.age - 60) / 10 + np.log(rows.lactate)).to_numpy()


class Recorder:
    identity = "vendor"

    def __init__(self, function=risk):
        self.function, self.batches = function, []

    def __call__(self, rows):
        self.batches.append(rows)
        return self.function(rows)

    @property
    def sent(self):
        return pd.concat(self.batches)


@pytest.fixture(scope="module")
def model():
    return aid.distill(Recorder(), STAYS, **OPTIONS)


def test_only_the_fields_leave_and_the_ledger_lists_them(tmp_path, model):
    again = aid.distill(vendor := Recorder(), STAYS, ledger=tmp_path / "ledger", **OPTIONS)
    assert np.array_equal(again.predict_proba(STAYS), model.predict_proba(STAYS))
    assert vendor.sent.dtypes.equals(STAYS.dtypes[FIELDS]) and vendor.sent.index.dtype == int

    listed = aid.Ledger(tmp_path / "ledger").to_frame()
    assert np.array_equal(STAYS.lactate.iloc[listed.row], vendor.sent.lactate) and len(listed) == 60
    assert list(listed.patient) == list(STAYS.mrn.iloc[listed.row].astype(str))
    assert set(listed.fields) == {", ".join(FIELDS)}
    assert again.ledger_.summary()["patients"] == listed.patient.nunique()

    repeated = aid.distill(vendor, STAYS, ledger=tmp_path / "ledger", **OPTIONS)
    assert len(vendor.sent.drop_duplicates()) == 60 < len(vendor.sent) <= 60 + 20  # only the replay
    assert repeated.certificate_.equals(again.certificate_)


def test_the_holdout_moves_neither_the_queries_nor_the_surrogate(model):
    kept = History(model, STAYS).answers("holdout").X.lactate
    liar = Recorder(lambda rows: np.where(rows.lactate.isin(kept), 1 - risk(rows), risk(rows)))
    misled = aid.distill(liar, STAYS, **OPTIONS)
    assert np.array_equal(misled.predict_proba(STAYS), model.predict_proba(STAYS))
    assert misled.certificate_.disagreements[0] == len(kept) - model.certificate_.disagreements[0]


@pytest.mark.parametrize("holdout", [0, 0.2])
def test_a_budget_above_the_pool_asks_each_distinct_row_once(holdout):
    tripled = pd.concat([STAYS[FIELDS][:150]] * 3)
    model = aid.distill(vendor := Recorder(), tripled, budget=10**6, holdout=holdout)
    assert len(vendor.sent) == len(vendor.sent.drop_duplicates()) == 150
    assert model.certificate_.n[0] == 30 if holdout else model.certificate_ is None


def test_a_table_of_few_patterns_is_learned_whole():
    flags = np.random.default_rng(0).integers(2, size=(2000, 3))
    model = aid.distill(vendor := Recorder(lambda rows: expit(3 * rows[:, 0] - 1)), flags, budget=200)
    assert sum(map(len, vendor.batches)) == 8
    assert (model.certificate_.n[0], model.certificate_.disagreements[0]) == (40, 0)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array, np.asarray])
def test_arrays_keep_their_container_and_classes_get_one_verdict(container):
    X = container((np.random.default_rng(0).random((500, 12)) < 0.3).astype("float32"))
    vendor = Recorder(lambda rows: softmax(rows @ np.eye(11, 3) * 4 + [0, 0.5, 1], axis=1).round(2))
    model = aid.distill(vendor, X, budget=80, ignore=[11], sampler="random")
    assert {(type(rows), rows.dtype, rows.shape[1]) for rows in vendor.batches} == {(type(X), X.dtype, 11)}
    assert model.task_ == "multiclass" and list(model.certificate_.disagreements) == [0]


def test_a_pipeline_with_an_encoder_and_text_classes():
    encoder = make_column_transformer((OneHotEncoder(), ["unit"]), ("passthrough", ["age"]))
    grades = np.where(STAYS.age > 70, "high", np.where(STAYS.unit == "icu", "middle", "low"))
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(STAYS[FIELDS], grades)
    model = aid.distill(pipeline, STAYS, **OPTIONS)
    assert np.mean(model.predict(STAYS) == pipeline.predict(STAYS[FIELDS])) > 0.9


@pytest.mark.parametrize(
    "mistake",
    [
        {"budget": 1},
        {"budget": "60"},
        {"threshold": 50},
        {"threshold": [0.1, 0.2], "targets": ["a", "b", "c"]},
        {"holdout": 1},
        {"rationale_size": 0},
        {"sampler": "best"},
        {"surrogate": "best"},
        {"teacher": "best"},
        {"task": "regression"},
        {"threshold": {"deth": 0.1}, "targets": ["death"]},
        {"threshold": {"deth": 0.1}, "targets": ["life", "death"]},
        {"fields": ["age", "mrn"]},
        {"fields": ["Age"]},
        {"fields": []},
        {"groups": {"labs": ["lactate", "note"]}},
        {"targets": ["a", "a"]},
        {"queries": "fake"},
        {"holdout_queries": "synthetic"},
        {"ignore": ["notes"]},
        {"ignore": []},
        {"allow": ["nothing"]},
        {"id_column": "MRN"},
        {"random_state": -1},
        {"device": "abacus"},
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_anything_is_sent_or_written(tmp_path, mistake):
    with pytest.raises(ValueError, match=next(iter(mistake))):
        aid.distill(vendor := Recorder(), STAYS, ledger=tmp_path / "ledger", **OPTIONS | mistake)
    with pytest.raises(ValueError, match=next(iter(mistake))):
        aid.distill(vendor, STAYS, dry_run=True, **OPTIONS | mistake)
    assert not vendor.batches and not list(tmp_path.iterdir())


def test_a_ledger_refuses_other_data(model):
    with pytest.raises(LedgerError, match="other values"):
        aid.distill(Recorder(), STAYS.assign(age=STAYS.age + 1), ledger=model.ledger_, **OPTIONS)
    with pytest.raises(LedgerError, match="another black box"):
        aid.distill(lambda rows: 1 - risk(rows), STAYS, ledger=model.ledger_, **OPTIONS)


def test_a_misspelt_target_costs_at_most_the_first_reply_and_that_is_kept():
    classifier = LogisticRegression().fit(STAYS[["age"]], np.where(STAYS.age > 70, "sepsis", "well"))
    with pytest.raises(ValueError, match="threshold"):
        aid.distill(classifier, STAYS[["age"]], 60, threshold={"sepis": 0.2}, dry_run=True)

    vendor, ledger = Recorder(lambda rows: {"death": risk(rows), "sepsis": risk(rows) / 2}), aid.Ledger()
    options = OPTIONS | {"budget": 200, "ledger": ledger}
    for dry_run in (False, False, True):
        with pytest.raises(ValueError, match="sepis"):
            aid.distill(vendor, STAYS, threshold={"death": 0.5, "sepis": 0.2}, dry_run=dry_run, **options)
    assert len(vendor.sent) == len(ledger.answers) == 17
    model = aid.distill(vendor, STAYS, threshold={"death": 0.5, "sepsis": 0.2}, **options)
    assert list(model.thresholds_) == [0.5, 0.2] and ledger.spent() == 200


def test_the_risk_follows_the_class_that_is_named():
    ages = STAYS[["age"]]
    classifier = LogisticRegression().fit(ages, np.where(STAYS.age > 70, "died", "survived"))
    for name, sign in [("died", 1), ("survived", -1)]:
        model = aid.distill(classifier, ages, 60, targets=[name], threshold={name: 0.5})
        assert sign * np.corrcoef(model.risks(ages)[:, 0], STAYS.age)[0, 1] > 0.7
        assert np.mean(model.predict(ages) == classifier.predict(ages)) > 0.95


def test_fields_are_all_that_leave_and_a_dry_run_knows_what_left_before():
    options = {"budget": 60, "id_column": "mrn", "fields": ["lactate", "age"], "ledger": aid.Ledger()}
    model = aid.distill(vendor := Recorder(), STAYS, **options)
    assert list(vendor.sent) == list(History(model, STAYS).answers("training").X) == ["age", "lactate"]
    assert aid.distill(vendor, STAYS, dry_run=True, **options).withheld == ["mrn", "sodium", "unit", "note"]

    options["ledger"].enter([1], destination="vendor", fields=["unit"], purpose="explain", budget=None)
    assert repr(aid.distill(vendor, STAYS, dry_run=True, **options)).endswith("index, mrn, sodium, note")


def test_the_name_of_a_withheld_code_is_not_kept():
    rare = pd.arrays.SparseArray(np.arange(len(STAYS)) == 3, dtype="int8")
    model = aid.distill(risk, STAYS.assign(kuru=rare), 60, id_column="mrn", fields=FIELDS)
    assert "kuru" not in str(model.provenance_) and "note" in model.provenance_["withheld"]


def test_a_group_of_an_array_is_named_by_the_users_positions():
    rng = np.random.default_rng(0)
    systolic = rng.normal(130, 20, 1000).round()
    X = np.column_stack([np.arange(1000), rng.normal(size=(1000, 3)), systolic, systolic - 50])
    options = {"id_column": 0, "groups": {"pressure": [4, 5]}, "queries": "synthetic"}
    model = aid.distill(vendor := Recorder(lambda rows: expit(rows[:, 3] / 10 - 13)), X, 60, **options)
    sent = np.vstack(vendor.batches)
    assert np.allclose(sent[:, 3] - sent[:, 4], 50) and model.rationale().feature[0] == "pressure"
    assert np.array_equal(History(model, X).answers("training").X, sent[12:])
    with pytest.raises(LedgerError, match="groups="):
        aid.distill(vendor, X, 60, ledger=model.ledger_, **options | {"groups": None})


def test_a_black_box_gets_a_polars_table_if_the_user_has_one():
    table = pl.from_pandas(STAYS[["mrn", *FIELDS]])
    vendor = Recorder(lambda rows: risk(rows.to_pandas()))
    history = History(aid.distill(vendor, table, 60, id_column="mrn"), table)
    history.ask(vendor, history.reserve[:30], budget=30)
    assert all(rows.schema == table.drop("mrn").schema for rows in vendor.batches)


def test_a_merged_dask_frame_starts_and_resumes():
    import dask.dataframe as dd

    stays = STAYS.assign(stay=np.arange(len(STAYS))).reset_index(drop=True)
    halves = (dd.from_pandas(stays[["stay", *names]], 8) for names in (["mrn", "age"], ["lactate"]))
    merged, ledger = dd.merge(*halves, on="stay"), aid.Ledger()
    for budget in (60, 80):
        aid.distill(risk, merged, budget, id_column="mrn", ignore="stay", sampler="random", ledger=ledger)
    assert ledger.spent() == 80


@pytest.mark.parametrize("code", [np.nan, -1])
def test_patients_without_a_score_are_asked_once_and_count_against_the_surrogate(code):
    vendor = Recorder(lambda rows: np.where(rows.age > 80, code, risk(rows)))
    model = aid.distill(vendor, STAYS, **OPTIONS | {"budget": 150})
    held = History(model, STAYS).reserve[:30]
    line = model.certificate_.iloc[0]
    assert len(vendor.sent) == len(vendor.sent.drop_duplicates()) == 150
    assert 0 < line.unanswered == (STAYS.age.iloc[held] > 80).sum() <= line.disagreements
    assert f"{line.unanswered} unanswered" in repr(model)


def test_a_changed_vendor_stops_a_top_up_and_an_audit_before_anyone_new_is_sent():
    model = aid.distill(Recorder(), STAYS, **OPTIONS)
    changed, history = Recorder(lambda rows: risk(rows) ** 2), History(model, STAYS)
    with pytest.raises(VendorChanged):
        aid.distill(changed, STAYS, ledger=model.ledger_, **OPTIONS | {"budget": 120})
    with pytest.raises(VendorChanged):
        history.ask(changed, history.reserve[20:30], budget=10)
    assert model.ledger_.spent() == 60 and len(changed.sent) <= 2 * 20


def test_another_teacher_is_another_look():
    first = aid.distill(risk, STAYS, **OPTIONS)
    options = OPTIONS | {"ledger": first.ledger_}
    looks = [aid.distill(None, STAYS, teacher=name, **options) for name in ("gaussian_process", "auto")]
    assert [each.certificate_.look[0] for each in looks] == [2, 1]
    assert looks[0].provenance_["teacher"] == "gaussian_process"


def test_only_an_id_column_earns_a_claim_about_new_patients(model):
    anonymous = aid.distill(risk, STAYS[FIELDS], 60, sampler="random")
    assert "new patients" in repr(model) and model.provenance_["pool_patients"] == STAYS.mrn.nunique()
    assert "patients" not in repr(anonymous) and "this table's other records" in repr(anonymous)


def test_a_longer_holdout_extends_the_shorter_and_holds_no_patient_twice_or_from_training():
    ledger, held = aid.Ledger(), []
    for budget in (60, 150):
        history = History(aid.distill(risk, STAYS, ledger=ledger, **OPTIONS | {"budget": budget}), STAYS)
        held.append(history.answers("holdout").rows)
    patients = STAYS.mrn.iloc[held[1]]
    assert len(held[0]) == 12 < len(held[1]) and np.array_equal(held[0], held[1][:12]) and patients.is_unique
    assert not set(patients) & set(STAYS.mrn.iloc[history.answers("training").rows])


def test_stays_that_the_holdout_cannot_stand_for_loosen_the_bound():
    X = make_stays(2000)[FIELDS].assign(mrn=np.r_[np.zeros(200, int), 1:1801])
    line = aid.distill(risk, X, 300, id_column="mrn", sampler="random").certificate_.iloc[0]
    assert line.n == 60 and line.upper_bound > line.unsampled + line.rate
    assert line.unsampled == 1 / 8  # one patient's tenth of the stays, rounded up so as not to give it away


def test_an_editor_is_shown_every_option():
    assert list(inspect.signature(get_overloads(aid.distill)[0]).parameters) == list(
        inspect.signature(aid.distill).parameters
    )


def test_a_pickled_model_leaves_its_ledger_behind(model):
    assert pickle.loads(pickle.dumps(model)).ledger_ is None


def test_progress_counts_records(capsys):
    aid.distill(risk, STAYS, progress=True, sampler="random", **OPTIONS)
    assert "60/60" in capsys.readouterr().err


@pytest.mark.parametrize("holdout_queries", [None, "real"])
def test_synthetic_queries_send_no_real_record_but_an_allowed_holdout(holdout_queries):
    options = OPTIONS | {"queries": "synthetic", "holdout_queries": holdout_queries}
    preview = aid.distill(vendor := Recorder(), STAYS, dry_run=True, **options)
    model = aid.distill(vendor, STAYS, **options)
    real = 12 if holdout_queries else 0

    assert len(vendor.sent) == preview.records == 60 and vendor.sent.dtypes.equals(STAYS.dtypes[FIELDS])
    assert (
        len(vendor.sent.merge(STAYS)) == preview.real_records == model.ledger_.summary()["patients"] == real
    )
    assert all(len(rows.merge(STAYS)) in (0, len(rows)) for rows in vendor.batches)
    assert model.certificate_.covers[0] == ("real patients" if real else "synthetic rows")
    assert np.mean(model.predict(STAYS) == (risk(STAYS) >= 0.5)) > 0.9

    training = History(model, STAYS).answers("training")
    assert training.rows is None and np.allclose(training.probabilities[:, 0], risk(training.X))


def test_a_ledger_of_format_1_resumes(tmp_path):
    """The fixture is this run, stopped after its first batch. It must open in every later release."""
    path = shutil.copy(FIXTURE, tmp_path / "ledger")
    assert aid.Ledger(path).summary() == {"records": 32, "answered": 17, "real_records": 32, "patients": 32}
    model = aid.distill(vendor := Recorder(), STAYS, ledger=path, **OPTIONS)
    assert model.ledger_.spent() == len(model.ledger_.answers) == 60 and len(vendor.sent) <= 60 - 17 + 20
    assert model.certificate_.n[0] == 12 and "counting one stay of each" in repr(model)

    with sqlite3.connect(path) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(LedgerError, match="format 99"):
        aid.Ledger(path)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_results_of_memory_without_collecting_the_table(monkeypatch):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from aid_nb.distillation import plan, split

    fetched, take = [], split.take_partitioned
    monkeypatch.setattr(plan, "POOL_ROWS", 5_000)
    monkeypatch.setattr(split, "take_partitioned", lambda *args: fetched.append(len(args[2])) or take(*args))
    stays = make_stays(60_000).reset_index(drop=True)
    expected = aid.distill(risk, stays, **OPTIONS)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster):
        partitioned = dd.from_pandas(stays, npartitions=6)
        monkeypatch.setattr(dd.DataFrame, "compute", lambda *_, **__: pytest.fail("the table was collected"))
        model = aid.distill(risk, partitioned, **OPTIONS)
        assert 0 < sum(fetched) < len(stays) / 3
        assert model.certificate_.equals(expected.certificate_)
        assert np.allclose(model.predict_proba(partitioned), expected.predict_proba(stays))
        assert np.allclose(
            partitioned.map_partitions(model.predict_proba).compute(), model.predict_proba(stays)
        )
        assert np.array_equal(model.predict(partitioned), expected.predict(stays))
        assert np.allclose(model.explain(partitioned).values, expected.explain(stays).values)
