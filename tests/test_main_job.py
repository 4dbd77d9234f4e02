"""The main job from end to end. test_install.py runs it again on the lowest declared versions."""

import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

import aid_nb as aid
from aid_nb.cli.main import main
from aid_nb.data.codes import code_table, to_matrix
from aid_nb.data.cohort import simulate_cohort
from aid_nb.data.readers import read_table
from aid_nb.data.writers import write_table


def make_stays(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "mrn": [f"P{number:05}" for number in range(n)],
            "age": rng.integers(18, 90, n),
            "lactate": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(0.4, 0.5, n).round(1)),
            "ward": rng.choice(["day", "icu", "medical"], n),
            "sex": rng.choice(["Female", "Male"], n),
        }
    )


def vendor(rows):
    return expit(
        (rows.age - 65) / 10 + np.where(rows.ward == "icu", 2, 0) + rows.lactate.fillna(1) - 2
    ).to_numpy()


@pytest.fixture(scope="module")
def model():
    return aid.distill(vendor, make_stays(1200, 0), budget=150, id_column="mrn")


def test_a_table_is_distilled_saved_explained_and_reported(model, tmp_path):
    later = make_stays(600, 1)
    model.save(tmp_path / "model.aid")
    loaded = aid.load(tmp_path / "model.aid")
    assert loaded.score(later, vendor(later)) > 0.93
    np.testing.assert_allclose(expit(loaded.explain(later).scores), model.risks(later)[:, 0])
    page = aid.report(model, later, tmp_path / "report.html", by="sex", patients=[0])
    assert "lactate" in page.read_text(encoding="utf-8")


def test_polars_tables_and_local_explainers(model):
    import polars

    rows = make_stays(300, 1).drop(columns="mrn")
    table = polars.from_pandas(rows.iloc[:, ::-1].astype({"ward": "category"}))
    np.testing.assert_allclose(model.risks(table), model.risks(rows))
    np.testing.assert_allclose(aid.KernelShap(vendor, rows[:30]).explain(rows[:1]).scores, vendor(rows[:1]))


def test_the_plots_that_load_a_library_of_their_own(model):
    from skimage.segmentation import slic

    assert aid.plot_pair(model, "age", "ward").collections
    cohort = simulate_cohort(600)
    fitted = aid.Surrogate().fit(cohort.X[:200], cohort.black_box(cohort.X[:200])[:, 1])
    assert np.isfinite(aid.subtype(fitted, cohort.X).embedding.iloc[:, :2]).all(axis=None)
    assert slic(np.zeros((8, 8, 3)), 4, start_label=0).max() == 3


def test_a_code_recorded_twice_counts_once():
    rng = np.random.default_rng(0)
    codes = ["4280", "5849", *(f"V{number:02}" for number in range(10))]
    lines = pd.DataFrame({"mrn": rng.integers(0, 600, 3000), "icd": rng.choice(codes, 3000)})
    table = code_table(lines, patient="mrn", code="icd")
    assert set(to_matrix(table).data) == {1}

    def by_codes(rows):
        return expit(rows[["4280", "5849"]].to_numpy(float) @ [3, 2] - 2.5)

    fitted = aid.distill(by_codes, table, budget=120, rationale_size=2)
    assert set(fitted.rationale().feature) == {"4280", "5849"}


def test_the_commands_on_parquet_csv_and_a_workbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    later = make_stays(200, 1)
    write_table(make_stays(1000, 0), "stays.parquet")
    write_table(later, "later.csv")
    for command in (
        f"distill {__name__}:vendor stays.parquet --budget 120 --id-column mrn --out run",
        "predict run later.csv -o risks.xlsx",
        "explain run later.csv --patient P00003",
        "ledger run",
    ):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert np.abs(read_table("risks.xlsx").risk - vendor(later)).mean() < 0.05


def test_a_merged_dask_frame_keeps_each_patient_whole(model):
    import dask.dataframe as dd

    stays = make_stays(1500, 2)
    labs = dd.from_pandas(stays[["mrn", "lactate"]].sample(frac=1, random_state=0), 7)
    merged = dd.from_pandas(stays.drop(columns="lactate"), 8).merge(labs, on="mrn")

    why = model.explain(merged.set_index("mrn"))
    in_memory = model.explain(stays.set_index("mrn").loc[why.data.index])
    np.testing.assert_allclose(why.values, in_memory.values)
    why = model.explain(merged)[::7]
    np.testing.assert_allclose(why.values, model.explain(why.data.reindex(columns=list(stays))).values)

    for by_position in (model.predict_proba, model.predict, model.local_rationale):
        with pytest.raises(ValueError, match="persist"):
            by_position(merged)
    X = merged  # the other way out that the message gives
    scored = X.map_partitions(lambda part: part.assign(risk=model.risks(part)[:, 0]))
    np.testing.assert_allclose(scored.compute().sort_values("mrn").risk, model.risks(stays)[:, 0])

    assert aid.distill(vendor, merged, budget=120, id_column="mrn").score(stays, vendor(stays)) > 0.93
