"""Finished runs of release 0.1.0, on simulated stays. They must open and go on in every later release."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit

import aid_nb as aid
from aid_nb.cli.main import main

SYNTHETIC = {"queries": "synthetic", "id_column": "mrn", "ledger": "synthetic.ledger"}


def vendor(rows):
    return expit((rows.age - 60) / 12 + rows.lactate * (rows.ward == "icu"))


def run(command):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output


@pytest.fixture
def stays(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).with_name("fixtures") / "format_1_runs", tmp_path / "runs")
    )
    Path("old_vendor.py").write_text(f"from {__name__} import vendor")
    return pd.read_csv("stays.csv")


def test_a_command_line_run_predicts_as_it_did_and_is_cleaned_by_a_top_up(stays):
    run("predict run stays.csv -o new.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("risks.csv"))
    assert aid.load("run/surrogate.aid").schema_.counted is None

    run("distill old_vendor:vendor stays.csv --id-column mrn --out run --budget 60")
    assert aid.Ledger("run/queries.ledger").spent() == 60
    assert aid.load("run/surrogate.aid").schema_.counted == "patients"


def test_a_synthetic_run_finds_its_own_rows_again(stays):
    model = aid.distill(None, stays, 40, **SYNTHETIC)
    assert model.provenance_["training_answers"] == 32 and not model.certificate_.unanswered[0]
    model = aid.distill(vendor, stays, 60, **SYNTHETIC)
    assert (model.provenance_["training_answers"], model.certificate_.n[0]) == (48, 12)
    assert model.ledger_.spent() <= 60 and model.ledger_.summary()["real_records"] == 0
    assert model.score(stays, vendor(stays)) > 0.9


def test_a_customized_model_opens_whole(stays):
    model = aid.load("customized.aid")
    assert np.allclose(model.risks(stays[:20])[:, 0], np.loadtxt("customized.txt"))
    assert aid.ladder(model).chosen.sum() == 1 and "ward" not in set(model.rationale().feature)
