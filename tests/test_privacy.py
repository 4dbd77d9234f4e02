"""What may leave, and what a model may hold: screening, the floor of patients, made-up rows and groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder
from test_surrogate import FIXTURES, TABLE

import aid_nb as aid
from aid_nb.blackbox.fingerprints import digest, record_keys
from aid_nb.blackbox.screening import screen
from aid_nb.blackbox.synthetic import make_up
from aid_nb.core.features import Feature
from aid_nb.core.floors import MIN_COUNT
from aid_nb.core.groups import find_groups
from aid_nb.core.schema import Schema
from benchmarks import columns, screening


def ward(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, n),
            "lactate": rng.lognormal(size=n).round(2),
            "sodium": rng.normal(139, 4, n).round(1),
            "unit": rng.choice(["day", "icu", "medical", "surgical"], n, p=[0.4, 0.1, 0.3, 0.2]),
        }
    )


def vendor(X):
    return expit((X["age"] - 70) / 15 + X["lactate"] / 2 - 1).to_numpy()


def stored(model, tmp_path):
    model.save(tmp_path / "model")
    return dict(np.load(tmp_path / "model"))


def test_screening_refuses_each_identifier_by_its_values_and_quotes_none():
    identifiers, innocent, _ = columns.tables(columns.IDENTIFIERS, columns.INNOCENT, 1000, 3)
    screen(innocent)
    identifiers.columns = [f"v{chr(0x430 + j // 8)}{chr(0x430 + j % 8)}" for j in range(identifiers.shape[1])]
    with pytest.raises(ValueError) as refusal:
        screen(identifiers)
    assert [name for name in identifiers if f"column {name!r}" not in str(refusal.value)] == []
    values = {str(value) for value in identifiers[:50].to_numpy().ravel()}
    assert not [value for value in values if len(value) > 3 and value in str(refusal.value)]


def test_screening_errs_rarely_on_columns_that_it_was_not_tuned_on():
    verdicts = screening.measure("held out", [(200, 3)])
    assert verdicts[verdicts.named].groupby("identifier").wrong.mean().max() < 0.1


def test_a_patients_own_number_is_refused_once_the_patients_are_known():
    who = np.random.default_rng(0).integers(40, size=500)
    X = pd.DataFrame({"v": np.random.default_rng(1).permutation(40)[who]})
    screen(X)
    with pytest.raises(ValueError, match="'v'"):
        screen(X, patients=who)


def test_a_long_table_of_few_patients_is_screened():
    who = np.arange(1_000_000) % 25
    with pytest.raises(ValueError, match="'v'"):
        screen(pd.DataFrame({"v": 7_000_001 + 1237 * who}), patients=who)


@pytest.mark.parametrize("n", [25, 60, 300, 3000])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["age", "lactate", "date", "count"])
def test_the_most_extreme_patients_values_move_no_grid(kind, sign, n):
    rng = np.random.default_rng(n)
    draw = {"lactate": rng.lognormal, "count": lambda size: rng.poisson(2, size)}
    values = draw.get(kind, lambda size: rng.integers(18, 90, size))(size=n).astype(float)
    patients, grids = np.append(np.arange(n), np.repeat([n, n + 1], 15)), []
    for extremes in ([200, 300], [250.5, 9000]):
        column = pd.Series(np.append(values, sign * np.repeat(extremes, 15)))
        feature = Feature.fit(pd.to_datetime(column, unit="D") if kind == "date" else column, patients)
        grids.append((feature.knots.tolist(), feature.shares.tolist()))
        assert np.all(np.diff(feature.knots) > 0) and feature.shares.sum() == pytest.approx(1)
    assert grids[0] == grids[1]


def test_the_oldest_patients_age_changes_no_saved_number(tmp_path):
    X, files = ward(300), []
    risks = vendor(X)
    for oldest in (104, 107):
        X.loc[5, "age"] = oldest
        files.append(stored(aid.Surrogate().fit(X, risks), tmp_path))
    for name in files[0]:  # an exact fit differs in its rounding error
        assert np.allclose(files[0][name], files[1][name], rtol=0, atol=1e-11), name


def test_a_few_patients_cannot_be_found_in_the_shares():
    common = ["icu"] * 60 + ["day"] * 30
    lone, none = (Feature.fit(pd.Series(common + rest)) for rest in (["burns", None, None], ["icu"] * 3))
    assert lone.levels == none.levels and np.array_equal(lone.shares, none.shares)


@pytest.mark.parametrize("seed", range(10))
def test_sparse_and_dense_columns_get_the_same_grid(seed):
    rng = np.random.default_rng(seed)
    X = rng.poisson([0.02, 0.2, 3, 0.5], (400, 4)) * np.where([0, 0, 0, 1], rng.normal(size=(400, 1)), 1)
    patients = rng.integers(150, size=400)
    dense, thin = (Schema.fit(each, patients).features for each in (X, sparse.csr_array(X)))
    for one, other in zip(dense, thin, strict=True):
        assert np.array_equal(one.knots, other.knots) and np.allclose(one.shares, other.shares)


@pytest.mark.parametrize("surrogate", ["auto", "paper"])
def test_one_patient_with_many_stays_leaves_no_trace_in_a_model(surrogate, tmp_path):
    X = ward().assign(mrn=np.arange(1000).clip(39))
    own = X.mrn == 39
    X = X.assign(
        unit=X.unit.mask(own, "leprosy"),
        dx_kuru=pd.arrays.SparseArray(own.astype("int8"), fill_value=0),
        speaks_tigrinya=own,
        has_pellagra=np.where(own, "yes", "no"),
        transplanted=pd.Series(pd.Timestamp("2011-03-07"), X.index).where(own),
    )
    options = {"id_column": "mrn", "surrogate": surrogate, "groups": {"kinds": ["unit", "speaks_tigrinya"]}}
    model = aid.distill(lambda rows: vendor(rows) / (1 + rows.speaks_tigrinya), X, 80, holdout=0, **options)
    pickled, header = pickle.dumps(model), stored(model, tmp_path)["header"].tobytes()
    for word in (b"leprosy", b"kuru", b"tigrinya", b"pellagra", b"transplanted"):
        assert word not in pickled and word not in header and word.decode() not in str(model.rationale())
    for copy in (aid.load(tmp_path / "model"), pickle.loads(pickled)):
        assert copy.schema_.counted == "patients"
        assert np.array_equal(copy.risks(X), model.risks(X))
        assert np.array_equal(copy.explain(X[list(ward())]).values, model.explain(X).values)


def test_a_model_that_lost_a_codes_name_still_finds_its_run(tmp_path):
    X = ward().assign(dx_kuru=np.arange(1000) == 3)
    model = aid.distill(vendor, X, 80, ledger=tmp_path / "ledger")
    model.save(tmp_path / "model")
    aid.report(aid.load(tmp_path / "model"), X, tmp_path / "report.html", ledger=tmp_path / "ledger")
    assert (tmp_path / "report.html").stat().st_size


def test_too_few_patients_cost_no_query():
    X = ward().assign(mrn=np.arange(1000) % (MIN_COUNT - 1))
    with pytest.raises(ValueError, match="11 patients"):
        aid.distill(lambda rows: pytest.fail("a query was sent"), X, 50, id_column="mrn")


def test_tails_are_modelled_and_a_points_scores_cuts_are_exact():
    X, unseen = ward(2000), ward(20_000, seed=1)
    tail = unseen[(unseen.lactate > X.lactate.nlargest(MIN_COUNT).min()) & (unseen.lactate < X.lactate.max())]

    def gentle(rows):
        return expit(rows.lactate / 6 - 3).to_numpy()

    assert np.abs(aid.distill(gentle, X, 100).risks(tail)[:, 0] - gentle(tail)).mean() < 0.05

    def points(rows):
        return expit(2.0 * (rows.age >= 65) + (rows.unit == "icu") - 1.5).to_numpy()

    X = ward(600)  # about eight patients of each age
    assert aid.Surrogate().fit(X, points(X)).score(unseen, points(unseen)) == 1


def test_a_model_of_format_1_can_be_cleaned():
    old = aid.load(FIXTURES / "format_1_auto.aid")
    clean = clone(old).fit(TABLE[:400], old.risks(TABLE[:400]))
    assert (old.schema_.counted, clean.schema_.counted) == (None, "rows") and clean.targets_ == old.targets_
    assert np.mean(clean.predict(TABLE) == old.predict(TABLE)) > 0.99


@pytest.mark.parametrize("container", ["pandas", "polars", "polars enum", "arrow"])
@pytest.mark.parametrize("holdout_queries", [None, "real"])
def test_a_made_up_batch_carries_no_rare_label(container, holdout_queries):
    import polars
    import pyarrow

    X, sent = ward().assign(unit=lambda X: pd.Categorical(X.unit.mask(X.index < 3, "leprosy"))), []
    X.index, X.attrs = X.index.map("leprosy {}".format), {"wards": "leprosy"}
    if container == "arrow":
        X = pyarrow.Table.from_pandas(X, preserve_index=False).replace_schema_metadata()
    elif container != "pandas":
        enum = {"unit": polars.Enum(list(X.unit.cat.categories))} if container == "polars enum" else {}
        X = polars.from_pandas(X).cast(enum)

    def black_box(rows):
        sent.append(rows)
        return expit(np.asarray(rows["age"]) / 10 - 6)

    aid.distill(black_box, X, 60, queries="synthetic", holdout_queries=holdout_queries)
    leaks = [len(rows) for rows in sent if b"leprosy" in pickle.dumps(rows)]
    assert sum(leaks) <= (12 if holdout_queries else 0)
    assert container != "pandas" or all(rows.unit.dtype == "category" for rows in sent)


def test_made_up_categories_keep_their_positions():
    X = ward().assign(unit=lambda X: pd.Categorical(X.unit.mask(X.index < 3, "leprosy")))
    made = make_up(X, 500, np.random.default_rng(0)).unit
    assert np.array_equal(X.unit.cat.categories[made.cat.codes], made.astype(str))


def test_a_run_of_the_first_format_gets_its_made_up_rows_again():
    """The digest is what the first release made."""
    made = make_up(pd.get_dummies(ward()), 300, np.random.default_rng(0), first_format=True)
    assert digest(record_keys(made)) == "d88ef7c8d5f54eaf"


ENCODERS = {
    "bool": lambda X, drop: pd.get_dummies(X, drop_first=drop),
    "int": lambda X, drop: pd.get_dummies(X, drop_first=drop, dtype=int, prefix_sep="="),
    "no prefix": lambda X, drop: X.drop(columns="unit").join(pd.get_dummies(X.unit, drop_first=drop)),
    "sparse columns": lambda X, drop: pd.get_dummies(X, drop_first=drop, sparse=True),
    "array": lambda X, drop: pd.get_dummies(X, drop_first=drop).to_numpy(float),
    "matrix": lambda X, drop: sparse.hstack(
        [X.drop(columns="unit"), OneHotEncoder(drop="first" if drop else None).fit_transform(X[["unit"]])],
        "csr",
    ),
}


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_made_up_rows_are_in_one_unit(encoder, drop):
    X = ENCODERS[encoder](ward(), drop)
    assert list(find_groups(X).values()) == [list(range(3, 7 - drop))]
    made = make_up(X, 500, np.random.default_rng(0))
    made = made.toarray() if sparse.issparse(made) else np.asarray(made, float)
    assert set(made[:, 3:].sum(axis=1)) == ({0, 1} if drop else {1})


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_told_from_each_other_and_from_rare_codes(seed):
    rng = np.random.default_rng(seed)
    labels = pd.DataFrame({"a": rng.choice(list("pqrs"), 600), "b": rng.choice(list("tuv"), 600)})
    codes = pd.DataFrame(rng.random((600, 80)) < rng.uniform(0.001, 0.03, 80)).add_prefix("dx_")
    X = pd.concat(
        [codes.iloc[:, :40], pd.get_dummies(labels, drop_first=seed % 2 == 1), codes.iloc[:, 40:]], axis=1
    )
    expected = [[j for j, name in enumerate(X) if name.startswith(prefix)] for prefix in ("a_", "b_")]
    assert sorted(find_groups(X).values()) == expected
    for table in (
        X.to_numpy(),
        X.to_numpy().repeat(12, axis=0),
    ):  # unnamed, a code next door may pass for a level
        found = sorted(find_groups(table).values())
        assert all(set(a) <= set(b) and len(b) <= len(a) + 2 for a, b in zip(expected, found, strict=True))


def test_made_up_rows_keep_the_users_groups():
    X, sent = ward(), []
    X = X.assign(stage=X.index % 4, grade=X.index % 4 + X.index % 3, pulse=X.sodium * 0.5 + X.age % 5)
    groups = {"tumour": ["stage", "grade"], "pair": ["sodium", "pulse"]}
    aid.distill(lambda rows: sent.append(rows) or vendor(rows), X, 200, queries="synthetic", groups=groups)
    sent = pd.concat(sent)
    assert (sent.grade - sent.stage).between(0, 2).all() and (sent.pulse - sent.sodium / 2).between(
        -1, 5
    ).all()


def test_a_group_reads_as_one_feature_everywhere(tmp_path):
    X = pd.get_dummies(ward())
    groups = {"unit": list(X.filter(like="unit_")), "labs": ["lactate", "sodium"]}
    model = aid.distill(
        lambda rows: vendor(rows) * rows.sodium / 160 / (2 - rows.unit_icu), X, 120, groups=groups
    )
    model.save(tmp_path / "model")
    for each in (model, aid.load(tmp_path / "model")):
        why = each.explain(X)
        assert set(each.rationale().feature) == set(why.feature_names) == {"age", "labs", "unit"}
        assert list(each.local_rationale(X)) == why.feature_names
        assert np.allclose(why.scores, each.decision_function(X))
    assert list(why.data.unit) == list(ward().unit) and set(model.effect("labs").column) == {
        "lactate",
        "sodium",
    }
    assert {"age", "lactate", "sodium", "unit_icu"} <= set(model.ungrouped().rationale().feature) <= set(X)
    aid.report(model, X, tmp_path / "report.html", patients=[0])
    outcomes = np.random.default_rng(0).random(len(X)) < vendor(X)
    assert "unit" in set(aid.customize(model, X, outcomes).rationale().feature)
    with pytest.raises(ValueError, match="'unit_eye'"):
        aid.distill(lambda rows: pytest.fail("a query was sent"), X, 50, groups={"unit": ["unit_eye"]})
