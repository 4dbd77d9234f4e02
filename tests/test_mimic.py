"""MIMIC folders in the forms that PhysioNet gives them."""

import csv
import gzip
import os
from pathlib import Path

import pandas as pd
import pytest

from aid_nb.data import sheets
from aid_nb.data.mimic import load_mimic

TABLES = {
    "admissions": "subject_id,hadm_id,admittime,hospital_expire_flag,ethnicity,insurance\n"
    "1,11,2150-01-01,1,WHITE,Private\n1,10,2140-06-01,0,WHITE,Private\n2,20,2130-01-01,0,ASIAN,Medicare\n",
    "patients": "subject_id,gender,dob\n1,F,2080-07-01\n2,M,1830-01-01\n",
    "diagnoses_icd": "hadm_id,icd9_code\n10,4280\n10,0389\n11,0389\n20,\n",
    "procedures_icd": "hadm_id,icd9_code\n20,4280\n",
    "prescriptions": "hadm_id,drug\n10,Heparin\n20,HEPARIN \n20,NA\n",
    "labevents": "hadm_id,itemid\n,50800\n,50800\n11,50912\n99,50912\n",
    "d_icd_diagnoses": "icd9_code,long_title\n0389,Septicemia\n",
    "d_icd_procedures": "icd9_code,long_title\n4280,Repair\n",
    "d_labitems": "itemid,label,fluid\n50912,Creatinine,Blood\n",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in TABLES.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return tmp_path


@pytest.mark.parametrize("block_bytes", [100, 100_000])
def test_a_small_folder_gives_the_table_worked_out_by_hand(folder, monkeypatch, block_bytes):
    monkeypatch.setattr(sheets, "_BLOCK_BYTES", block_bytes)
    data = load_mimic(folder)
    assert data.X.to_dict("list") == {
        "rx heparin": [1, 1],
        "Septicemia (dx 0389)": [1, 0],
        "Creatinine, blood (lab 50912)": [1, 0],
        "Repair (px 4280)": [0, 1],  # a procedure that shares a target's digits is still an input
        "rx na": [0, 1],
    }
    assert data.y[["death", "heart failure"]].to_numpy().tolist() == [[1, 1], [0, 0]]
    assert data.context.age.tolist() == [59, 90]
    assert load_mimic(folder, per="admission").y.death.to_dict() == {10: 0, 11: 1, 20: 0}


def test_a_table_saved_again_gives_the_same_result(folder):
    clean = load_mimic(folder)
    resaved = TABLES["admissions"].replace(",11,", ",11.0,").replace(",", ", ") + ",,,,,\n"
    (folder / "admissions.csv").write_text(resaved, encoding="utf-8-sig", newline="\r\n")
    again = load_mimic(folder)
    assert again.X.equals(clean.X) and again.y.equals(clean.y) and again.context.equals(clean.context)
    (folder / "admissions.csv").write_text(TABLES["admissions"].replace(",1,WHITE", ",n/a,WHITE"))
    with pytest.raises(ValueError, match="whole number in 'hospital_expire_flag'"):
        load_mimic(folder)


def test_faults_are_named(folder):
    with pytest.raises(ValueError, match="events must be"):
        load_mimic(folder, events="drugs")
    (folder / "labevents.csv").unlink()
    with pytest.raises(FileNotFoundError, match="leave 'labs' out"):
        load_mimic(folder)
    (folder / "labevents.csv.gz").write_bytes(gzip.compress(TABLES["labevents"].encode())[:-12])
    with pytest.raises(ValueError, match="labevents.csv.gz is not a MIMIC table"):
        load_mimic(folder)
    (folder / "patients.csv").write_text(TABLES["patients"].replace("subject_id", "mrn"))
    with pytest.raises(ValueError, match="patients.csv .* no column 'subject_id'"):
        load_mimic(folder)


def test_stray_quotation_marks_lose_no_prescription(folder):
    (folder / "prescriptions.csv").write_text('hadm_id,drug\n10,"Heparin\n11,Insulin\n20,Gauze 4"\n')
    with pytest.raises(ValueError, match="Line 2 opens a quotation mark"):
        load_mimic(folder)


@pytest.mark.real_data
def test_the_full_release_s_upper_case_and_gzip_change_nothing(tmp_path):
    demo = Path(os.environ["AID_NB_DATA"]) / "mimic3_demo"
    for path in demo.glob("*.csv"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=str.upper)
        table.to_csv(tmp_path / f"{path.name}.gz", index=False, quoting=csv.QUOTE_ALL)
    plain, packed = (
        load_mimic(each, events=["diagnoses", "procedures", "drugs"]) for each in (demo, tmp_path)
    )
    assert plain.X.equals(packed.X) and plain.y.equals(packed.y) and plain.context.equals(packed.context)


@pytest.mark.real_data
def test_icd10_admissions_have_the_diseases_too():
    demo = Path(os.environ["AID_NB_DATA"]) / "mimic4_demo/hosp"
    diagnoses = pd.read_csv(demo / "diagnoses_icd.csv.gz", dtype={"icd_code": str})
    data = load_mimic(demo, per="admission", events=["diagnoses"])
    hypertensive = diagnoses.hadm_id[diagnoses.icd_code.isin(["4019", "I10"])]
    assert set(data.y.index[data.y.hypertension == 1]) == set(hypertensive)
    assert data.y.loc[diagnoses.hadm_id[diagnoses.icd_version == 10].unique()].any().all()
    assert all(name.endswith(")") for name in data.X), "every code has a name"
