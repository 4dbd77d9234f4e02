"""The command line, used as an analyst would use it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from io import StringIO
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import aid_nb as aid
from aid_nb.adapting.updating import RUNGS
from aid_nb.cli.main import main
from aid_nb.cli.options import command_line
from aid_nb.data.readers import read_table
from aid_nb.data.writers import write_table
from tests.servers import scripted_server

DISTILL = "distill tests.test_cli:vendor stays.csv --budget 150 --id-column mrn"
LOCAL = "--ignore note,sex --outcome died"


def vendor(rows):
    return expit((rows.age - 60) / 12 + 2 * (rows.code == "0389") + rows.smoker - rows.lactate.isna())


def two_risks(rows):
    return pd.DataFrame({"death": vendor(rows), "stroke": vendor(rows) / 2})


def changed(rows):
    return vendor(rows) ** 2


def broken(rows):
    return rows["weight"]


def coded(rows):
    return expit(3.0 * np.asarray(rows["0389"]) + 2.0 * np.asarray(rows["V45.81"]) - 1)


def run(command, code=0):
    """Run a command. Any traceback fails the test."""
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def scores(command):
    return pd.read_csv(StringIO(run(command)), dtype={"mrn": str})


@pytest.fixture(scope="module")
def stays():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "mrn": [f"{number:05d}" for number in range(800)],
            "age": rng.uniform(20, 95, 800).round(4),
            "lactate": np.where(rng.random(800) < 0.2, np.nan, rng.gamma(2, size=800).round(2)),
            "code": rng.choice(["0389", "V45.81", "4280"], 800),
            "smoker": rng.random(800) < 0.3,
            "sex": rng.choice(["Female", "Male"], 800),
            "note": [f"seen by the night team on day {day}" for day in range(800)],
        }
    )
    return table.assign(died=np.where(rng.random(800) < vendor(table) ** 2, "yes", "no"))


@pytest.fixture(scope="module")
def distilled(stays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    with chdir(folder):
        write_table(stays, "stays.csv")
        return folder, run(f"{DISTILL} {LOCAL} --by sex --out run")


@pytest.fixture
def hospital(distilled, tmp_path, monkeypatch):
    """A fresh folder with `stays.csv`, and the shared run as `run`."""
    for name in ("stays.csv", "run"):
        (tmp_path / name).symlink_to(distilled[0] / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_help_loads_no_heavy_library():
    script = "import sys, aid_nb.cli.main; print({'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_rungs_on_offer_are_the_librarys():
    (option,) = (each for each in main.commands["customize"].params if each.name == "rung")
    assert tuple(option.type.choices) == ("auto", *RUNGS)


def test_distill_leaves_a_model_a_report_and_a_ledger(distilled, hospital):
    assert "Rationale for risk" in distilled[1] and "Certificate" in distilled[1]
    assert set(aid.load("run/surrogate.aid").rationale().feature[:2]) == {"age", "code"}
    assert "--budget 150" in (hospital / "run/report.html").read_text()
    assert "150" in run("ledger run -o disclosed.xlsx")
    disclosed = read_table("disclosed.xlsx")
    assert set(disclosed.fields) == {"age, lactate, code, smoker"}
    assert (disclosed.patient.astype(int) + 1 == disclosed.row).all() and len(disclosed) == 150


def test_a_dry_run_sends_and_writes_nothing(hospital):
    with scripted_server(None) as server:
        shown = run(f"distill {server.url} stays.csv --budget 150 --id-column MRN {LOCAL} --dry-run")
    assert "at most 150" in shown and "labels: code" in shown and "numbers: age, lactate" in shown
    assert not server.requests and not (hospital / "aid-run").exists()


def test_predict_matches_python_whatever_the_files_form(stays, hospital):
    expected = aid.load("run/surrogate.aid").predict_proba(stays)[:, 1]
    messy = stays.assign(code=stays.code.str.lower()).rename(columns=str.upper).iloc[:, ::-1]
    text = messy.to_csv(sep=";", decimal=",", na_rep="?", index=False)
    (hospital / "messy.csv").write_text(f"Stays in March\n\n{text};;;\n", "utf-8-sig")
    for name in ("stays.xlsx", "stays.parquet", "stays.tsv"):
        write_table(stays, name)
    for name in ("stays.csv", "messy.csv", "stays.xlsx", "stays.parquet", "stays.tsv"):
        result = scores(f"predict run {name} --keep sex")
        assert list(result) == ["row", "mrn", "sex", "risk", "alert"] and result.mrn.equals(stays.mrn)
        np.testing.assert_allclose(result.risk, expected, rtol=1e-9)
        assert (result.alert == (expected >= 0.5)).all()
    alone = stays[stays.code == "4280"][:1]  # on its own, this code looks like a number
    write_table(alone, "one.csv")
    assert scores("predict run one.csv").risk[0] == pytest.approx(expected[alone.index[0]])


def test_a_column_exported_another_way_gets_a_warning(stays, hospital):
    def warnings(table):
        write_table(table, "later.csv")
        return CliRunner().invoke(main, ["predict", "run", "later.csv"]).stderr

    assert warnings(stays) == ""
    assert "'code' has a label that the model does not know" in warnings(stays.replace("V45.81", "bypass"))
    assert "'lactate' is empty" in warnings(stays.assign(lactate=np.nan))


def test_contributions_add_up_to_the_predicted_log_odds(hospital):
    risks = scores("predict run stays.csv").risk
    run("explain run stays.csv -o why.parquet")
    lines = pd.read_parquet("why.parquet").groupby("row")
    np.testing.assert_allclose(lines.contribution.sum() + lines.base_value.first(), logit(risks), atol=1e-6)
    assert f"row 8, mrn 00007 has a risk of {risks[7]:.1%}" in run("explain run stays.csv --patient 00007")
    assert "Certificate" in run("explain run")


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        (DISTILL, 1, "--ignore note"),
        (f"{DISTILL} --ignore notes", 1, "has no 'notes'"),
        (f"{DISTILL} {LOCAL} --holdout 2", 1, "holdout"),
        (f"{DISTILL} {LOCAL} --positive dead", 1, "--positive"),
        (f"{DISTILL} {LOCAL} --encoding klingon", 1, "no encoding"),
        (f"{DISTILL} {LOCAL} --budget 0", 2, "--budget"),
        (f"{DISTILL} {LOCAL}".replace(":vendor", ":broken"), 3, "KeyError: 'weight'"),
        (f"{DISTILL} {LOCAL} --ignore age --out run", 4, "other data"),
        ("distill stays.csv stays.csv --budget 9", 1, "Cannot load stays.csv"),
        ("distill nowhere:risk stays.csv --budget 9", 1, "No module named 'nowhere'"),
        ("predict stays.csv stays.csv", 1, "stays.csv"),
        ("predict run stays.csv -o stays.csv", 2, "is an input"),
        ("predict run stays.csv -o out.doc", 2, "must end in"),
        ("predict run stays.csv --header-row 2", 1, "lacks the column(s) ['age'"),
        ("predict run run/report.html", 1, "report.html"),
        ("predict . stays.csv", 2, "surrogate.aid"),
        ("explain run stays.csv", 2, "--row"),
        ("explain run stays.csv --row 801", 1, "no row or patient 801"),
        ("explain run --target death", 1, "It has: risk"),
        ("ledger stays.csv", 4, "not a ledger"),
        ("ask", 2, "needs DATA"),
        ("tell run stays.csv", 4, "No batch"),
        ("finish run", 1, "not made by aid-nb ask"),
        ("plot effect run", 2, "--feature"),
        ("plot effect run --feature weight", 1, "has no 'weight'"),
        ("audit run stays.csv --by race", 1, "has no 'race'"),
        ("audit run stays.csv --by sex --budget 9", 2, "--black-box"),
        ("customize run stays.csv --drop age -o run/surrogate.aid", 2, "is an input"),
        ("customize run stays.csv --outcome died --new-column died -o new.aid", 1, "with --add died"),
        ("customize run stays.csv --outcome died --add mrn -o new.aid", 1, "names the patient"),
        ("customize run stays.csv --outcome died --rung extension -o new.aid", 1, "with --new-column"),
        ("customize run stays.csv --increasing code -o new.aid", 1, "With --order, list"),
        ("customize run stays.csv --increasing age --decreasing AGE -o new.aid", 2, "only once"),
        ("plot rationale run --by sex", 2, "calibration"),
    ],
)
def test_a_mistake_gets_its_cause_and_exit_code(hospital, command, code, cause):
    message = run(command, code)
    assert cause in message and "night team" not in message


MISTAKES = {
    "--by note": "groups",
    "--by sex --by code --by smoker --by age --by lactate": "up to 4",
    "--by weight": "has no 'weight'",
    "--outcome code": "--positive",
    "--outcome fate": "has no 'fate'",
    "--outcome died --positive yes --positive dead": "--positive",
    "--positive yes": "--outcome",
    "--targets death,stroke --outcome deth=died": "has no 'deth'",
    "--targets death,stroke --outcome death=died --outcome death=smoker": "once for each",
    "--targets death,stroke --threshold deth=0.1 --threshold stroke=0.2": "deth",
    "--targets death,stroke --threshold 0.1 --threshold 0.2 --threshold 0.3": "3 values",
    "--threshold death=0.1 --threshold 0.2": "TARGET=RISK",
    "--threshold ten": "ten",
    "--threshold 10": "between 0 and 1",
    "--targets death,death": "distinct",
    "--fields age,weight": "has no 'weight'",
    "--fields age,died": "died",
    "--fields age,mrn": "mrn",
    "--group ward": "NAME=COLUMN",
    "--group risks=age,died": "died",
    "--teacher oracle": "gaussian_process",
    "--sampler psychic": "random",
    "--surrogate tree": "paper",
    "--task ranking": "multiclass",
    "--holdout-queries synthetic": "holdout-queries",
    "--timeout 0": "timeout",
    "--token-env NO_SUCH_VARIABLE": "is not set",
    "--same-model": "no ledger",
    "--out stays.csv/run": "Cannot write",
    "--out taken": "report.html",
    "--ledger taken": "Cannot write",
    "--ledger run/queries.ledger": "--same-model",
    "--ledger stays.csv": "is an input",
    "--ledger aid-run/surrogate.aid": "is an input",
}


@pytest.mark.parametrize("dry", ["", "--dry-run"])
def test_a_mistake_that_can_be_known_costs_no_query(hospital, dry):
    (hospital / "taken/report.html").mkdir(parents=True)
    unnoticed = {}
    with scripted_server(None) as server:
        command = f"distill {server.url} stays.csv --budget 150 --id-column mrn --ignore note,sex,died {dry}"
        for flags, cause in MISTAKES.items():
            result = CliRunner().invoke(main, shlex.split(f"{command} {flags}"), catch_exceptions=False)
            if result.exit_code not in (1, 2, 4) or cause not in result.stderr or server.requests:
                unnoticed[flags] = result.output
            server.requests.clear()
    assert not unnoticed and not (hospital / "aid-run").exists()


@pytest.mark.parametrize("flags", ["--outcome deth=died", "--threshold deth=0.1 --threshold stroke=0.2"])
def test_a_misspelt_target_stops_at_the_first_reply_and_loses_nothing(hospital, flags):
    command = f"{DISTILL} --fields age,code,smoker,lactate --budget 60".replace(":vendor", ":two_risks")
    assert "deth" in run(f"{command} {flags}", 1)
    first = aid.Ledger("aid-run/queries.ledger").summary()
    assert first["records"] == first["answered"] <= 20
    assert "deth" in run(f"{command} {flags} --dry-run", 1)  # now the ledger knows the targets
    run(f"{command} {flags.replace('deth', 'death')}")
    assert aid.Ledger("aid-run/queries.ledger").spent() == 60


@pytest.mark.parametrize(
    "flags", ["--out stays.csv/tables", "--outcome code", "--group sex=Other", "--by note"]
)
def test_an_audit_with_a_mistake_spends_nothing(hospital, flags):
    spend = "audit run stays.csv --by sex --black-box tests.test_cli:vendor --budget 15"
    before = len(aid.Ledger("run/queries.ledger").to_frame())
    assert CliRunner().invoke(main, shlex.split(f"{spend} {flags}"), catch_exceptions=False).exit_code in (
        1,
        2,
    )
    assert len(aid.Ledger("run/queries.ledger").to_frame()) == before


def test_a_changed_vendor_stops_a_top_up(hospital):
    shutil.copytree("run", "aid-run")
    assert "--same-model" in run(f"{DISTILL} {LOCAL} --budget 200".replace(":vendor", ":changed"), 4)
    assert aid.Ledger("aid-run/queries.ledger").spent() == 150
    assert "sent again" in run("ledger aid-run")


def test_fields_groups_and_a_teacher(stays, hospital):
    table = stays.assign(icu=stays.code == "0389", day=stays.code != "0389", weight="heavy, 90 kg")
    write_table(
        table.assign(weight=[f"{kilos}" if kilos % 9 else "<40" for kilos in range(800)]), "wards.csv"
    )
    flags = (
        "--fields lactate,AGE --fields code,smoker,icu,day --group ward=icu,day --teacher gaussian_process"
    )
    run(f"{DISTILL} {flags} --budget 60".replace("stays", "wards"))
    model = aid.load("aid-run/surrogate.aid")
    assert set(aid.Ledger("aid-run/queries.ledger").disclosure().fields) == set(model.schema_.names)
    assert len(model.schema_.names) == 6 and model.schema_.groups["ward"] == ["icu", "day"]
    assert model.provenance_["teacher"] == "gaussian_process"
    assert "total log-odds" in run("explain aid-run wards.csv --row 1")
    run("plot effect aid-run --feature icu")


def test_a_failed_endpoint_resumes_and_repeats_only_a_few_records(hospital):
    answered = []

    def respond(request):
        if len(server.requests) == 3:
            return 503, {}, request.content
        rows = pd.DataFrame(**request.json["dataframe_split"])
        answered.append(rows)
        return 200, {}, {"predictions": vendor(rows).tolist()}

    with scripted_server(respond) as server:
        command = (
            f"distill {server.url}?key=s3cret stays.csv --budget 150 --id-column mrn {LOCAL} --retries 0"
        )
        assert "resume" in run(command, 3)
        run(command)
    assert len(pd.concat(answered)) - 20 <= len(pd.concat(answered).drop_duplicates()) == 150
    assert not any(b"s3cret" in path.read_bytes() for path in (hospital / "aid-run").iterdir())
    np.testing.assert_allclose(scores("predict aid-run stays.csv").risk, scores("predict run stays.csv").risk)


def test_a_model_file_gets_only_its_own_columns(stays, hospital):
    joblib.dump(model := LogisticRegression().fit(stays[["smoker", "age"]], stays.died), "model.joblib")
    write_table(stays.rename(columns=str.title), "export.xlsx")
    run("distill model.joblib export.xlsx --budget 60 --id-column mrn")
    assert "fields: smoker, age\n" in run("ledger aid-run")
    gaps = (
        scores("predict aid-run export.xlsx").yes_risk - model.predict_proba(stays[["smoker", "age"]])[:, 1]
    )
    assert gaps.abs().max() < 0.05


def test_outcomes_are_matched_to_a_models_classes_by_name(stays, hospital):
    status = stays.died.map({"yes": "died", "no": "survived"})
    write_table(stays.assign(status=status), "fates.csv")
    joblib.dump(LogisticRegression().fit(stays[["smoker", "age"]], status), "model.joblib")
    command = "distill model.joblib fates.csv --budget 60 --id-column mrn"
    assert "'survived'" in run(f"{command} --outcome status --positive died --dry-run", 1)
    assert "deth" in run(f"{command} --threshold deth=0.2 --dry-run", 1)
    run(f"{command} --outcome status")
    for outcome in ("status", "died"):  # the labels, and a yes or no for the other class
        run(f"audit aid-run fates.csv --by sex --outcome {outcome} --out tables")
        assert read_table("tables/outcomes.csv").auc[0] > 0.7


def test_a_model_of_several_classes(stays, hospital):
    tier = np.array(["low", "medium", "high"])[np.digitize(stays.age, [45, 70])]
    write_table(stays.assign(tier=tier), "tiers.csv")
    joblib.dump(LogisticRegression(max_iter=2000).fit(stays[["smoker", "age"]], tier), "model.joblib")
    command = "distill model.joblib tiers.csv --budget 100 --id-column mrn"
    assert "classes" in run(f"{command} --outcome code --dry-run", 1)
    assert "commonest class" in " ".join(run(f"{command} --outcome tier").split())
    result = scores("predict aid-run tiers.csv")
    assert (result["class"] == tier).mean() > 0.9 and result.high_probability[tier == "high"].mean() > 0.8


def test_rows_of_patient_and_code(hospital):
    rng = np.random.default_rng(0)
    codes = ["0389", "V45.81", *(f"4{number}.0" for number in range(10, 22))]
    lines = pd.DataFrame({"mrn": np.repeat(range(1000, 1500), 4), "icd": rng.choice(codes, 2000)})
    lines.loc[7, "icd"] = "B20.7"  # one patient's code, which the saved model does not name
    write_table(lines, "codes.csv")
    run("distill tests.test_cli:coded codes.csv --budget 120 --id-column mrn --code-column icd")
    (hospital / "new.csv").write_text("MRN,ICD\na,0389\nb,410.0\nb,999.9\na,v45.81\n")
    result = scores("predict aid-run new.csv")
    assert list(result.mrn) == ["a", "b"]
    np.testing.assert_allclose(result.risk, expit([4, -1]), atol=0.05)
    assert "0389" in run("explain aid-run new.csv --patient a")
    run("report aid-run codes.csv --ledger aid-run -o again.html")  # a ledger that is named must fit
    assert "B20.7" not in (hospital / "again.html").read_text("utf-8") + run("explain aid-run")


def test_ask_and_tell_by_mail(hospital):
    def reply(batch, share):
        rows = read_table(f"mail/{batch}.csv")
        assert list(rows) == ["request_id", "age", "lactate", "code", "smoker"]
        rows.assign(Sepsis=vendor(rows)).sample(frac=share, random_state=0).to_csv(
            "in.csv", sep=";", decimal=","
        )
        return run("tell mail in.csv")

    assert "batch-1.csv" in run(
        "ask stays.csv --budget 150 --rounds 2 --id-column mrn --ignore note,sex,died --out mail"
    )
    assert "batch-1.csv" in run("ask --out mail")
    reply("batch-1", 0.5)
    assert "batch-2.csv" in run("ask --out mail")
    reply("batch-2", 1)
    assert "nothing more" in run("ask --out mail")
    assert "never answered" in run("finish mail")
    run("ask --out mail --resend")
    assert "0 record(s) still wait" in reply("unanswered", 1)
    assert "never answered" not in run("finish mail --by sex --outcome died")
    assert aid.Ledger("mail/queries.ledger").spent() == 150 and "Sepsis_risk" in scores(
        "predict mail stays.csv"
    )


def test_an_exchange_begun_by_the_first_release_goes_on(hospital):
    """That release took the vendor's `model_version` for a target, and has a second batch waiting."""
    shutil.copytree(Path(__file__).with_name("fixtures") / "format_1_exchange", "mail")
    waiting = (hospital / "mail/batch-2.csv").read_bytes()

    def reply(number, **more):
        rows = read_table(f"mail/batch-{number}.csv")
        write_table(rows.assign(risk=expit((rows.age - 60) / 12), **more), "in.xlsx")
        return "tell mail in.xlsx"

    assert "batch-2.csv" in run("ask mail/stays.csv --out mail")
    assert (hospital / "mail/batch-2.csv").read_bytes() == waiting
    assert "aid-nb withdraw" in run(reply(2), 1)
    assert "Withdrew 41" in run("withdraw mail")
    assert "--score-column" in run(reply(1, certainty=np.linspace(0.5, 1, 41)), 1)
    assert "41 new answer(s) from risk" in run("tell mail in.xlsx --score-column RISK")
    run(reply(2, model_version=1))
    assert "batch-3.csv" in run("ask --out mail")
    run(reply(3))
    assert "never answered" not in run("finish mail")
    model = aid.load("mail/surrogate.aid")
    assert (model.targets_, model.threshold, model.certificate_.rate[0] < 0.1) == (["risk"], 0.4, True)


def test_every_command_under_an_emulation_of_windows(stays, hospital):
    """See tests/windows.py for what is emulated. No test has run on Windows itself."""
    write_table(table := stays.rename(columns={"smoker": "eGFR ≥ 60"}), "data.parquet")
    write_table(table, "data.xlsx")
    (hospital / "C:").mkdir()
    (hospital / "C:/risk-model.py").write_text(
        "def score(rows):\n    return (rows.age + 30 * rows.iloc[:, -1]) / 130\n"
    )
    options = "--id-column mrn --fields 'age,eGFR ≥ 60' --budget"
    run(f"ask data.xlsx {options} 40 --rounds 1 --out mail")
    write_table(
        read_table("mail/batch-1.csv").eval("risk = age / 100").rename(columns={"risk": "死亡"}), "in.csv"
    )
    commands = [
        f"distill C:/risk-model.py:score data.parquet {options} 60 --dry-run",
        f"distill C:/risk-model.py:score data.parquet {options} 60 --by 'eGFR ≥ 60' --outcome died",
        f"distill C:/risk-model.py:score data.parquet {options} 70",
        *["ledger aid-run -o list.xlsx", "predict aid-run data.xlsx -o risks.parquet"] * 2,
        *["explain --help", "explain aid-run data.parquet --row 1"],
        "predict aid-run data.parquet --keep 'eGFR ≥ 60' -o kept.csv",
        *["plot rationale aid-run", "report aid-run data.parquet"],
        "audit aid-run data.parquet --by 'eGFR ≥ 60' --out aid-run",
        *["customize aid-run data.parquet --drop age -o local.aid"] * 2,
        *["subtype aid-run data.parquet --subtypes 2 --out types"] * 2,
        *["ask --out mail", "tell mail in.csv", "withdraw mail", "tell mail in.csv", "finish mail"],
    ]
    done = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", Path(__file__).with_name("windows.py")],
        input=json.dumps([shlex.split(command) for command in commands]).encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert done.returncode == 0, done.stderr.decode("cp1252")
    assert "eGFR \\u2265 60" in done.stdout.decode("cp1252") and "eGFR ≥ 60" in read_table("kept.csv")
    page = (hospital / "aid-run/report.html").read_text("utf-8")
    assert "eGFR ≥ 60" in page and "C:/" not in page


@pytest.mark.parametrize(("platform", "quote"), [("linux", "'"), ("win32", '"')])
def test_a_suggested_command_can_be_pasted(monkeypatch, platform, quote):
    with monkeypatch.context() as emulation:
        emulation.setattr(sys, "platform", platform)
        shown = command_line("finish", r"D:\my run", "--positive", "<30")
    assert shown == r"aid-nb finish 'D:\my run' --positive '<30'".replace("'", quote)


@pytest.mark.parametrize(
    "arguments",
    [
        "rationale run",
        "effect run --feature AGE",
        "pair run --feature age --feature code",
        "waterfall run stays.csv --row 3",
        "fidelity run stays.csv",
        "calibration run stays.csv --outcome died --by sex",
    ],
)
def test_plots(hospital, arguments):
    run(f"plot {arguments} -o figure.svg")
    assert (hospital / "figure.svg").read_text().count("<path") > 10


def test_audit_and_report_send_nothing(hospital):
    assert "Female" in run("audit run stays.csv --by sex --outcome died --out tables")
    assert "Male" in (hospital / "tables/agreement.csv").read_text()
    run("report run stays.csv --by sex --row 2 --title 'A <b> title' -o report.html")
    assert "A &lt;b&gt; title" in (hospital / "report.html").read_text()
    assert aid.Ledger("run/queries.ledger").spent() == 150


def test_audit_and_report_take_other_patients(stays, hospital):
    write_table(stays[500:], "later.csv")
    shown = run("audit run later.csv --by sex --outcome died")
    assert "not the rows that the model was distilled from" in shown and "right about patients" in shown
    run("report run later.csv --by sex -o later.html")
    assert "received 150 local records" in (hospital / "later.html").read_text()
    assert "other data" in run("audit run later.csv --by sex --ledger run", code=4)


def test_an_edited_model_keeps_its_order_and_its_holdout(stays, hospital):
    run("customize run stays.csv --drop lactate --order code=0389,4280,V45.81 -o edited.aid")
    edited = aid.load("edited.aid")
    low, high = (edited.risks(stays.drop(columns="lactate").assign(code=code)) for code in ("0389", "V45.81"))
    assert np.all(low <= high + 1e-12)
    run("audit edited.aid stays.csv --by sex --ledger run --out tables")
    assert read_table("tables/agreement.csv").n[0] == 30


def test_a_named_number_of_subtypes_is_given_with_its_objection(hospital):
    assert "No stable subtypes" in run("subtype run stays.csv --subtypes 2 --out groups")
    assigned = scores("subtype run stays.csv --assign groups/subtypes.aid").subtype
    assert set(assigned) == {0, 1} and assigned.equals(read_table("groups/patients.csv").subtype)


@pytest.mark.slow
def test_audit_spends_what_it_is_given_on_one_group(hospital):
    run(f"{DISTILL} {LOCAL} --budget 60")
    run("audit aid-run stays.csv --by sex --black-box tests.test_cli:vendor --budget 15 --group sex=Male")
    lines = aid.Ledger("aid-run/queries.ledger").to_frame().query("purpose == 'audit'")
    assert list(read_table("stays.csv").sex[lines.row]) == ["Male"] * 15


def test_customize_learns_that_the_site_has_fewer_deaths(stays, hospital):
    assert "Rungs tried" in run("customize run stays.csv --outcome died --increasing age -o local.aid")
    assert scores("predict local.aid stays.csv").risk.mean() == pytest.approx(
        (stays.died == "yes").mean(), abs=0.02
    )
    assert "no certificate" in run("explain local.aid")


@pytest.mark.slow
def test_the_demo_and_its_planted_subtypes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = run("demo --out demo")
    assert shown.count("Rationale for") == 3 and "beats the baseline" in shown
    patients = "demo demo/patients.csv --outcome 'heart failure'"
    assert "coronary stent" in run(f"subtype {patients} --out types")
    found = read_table("types/patients.csv")
    assert (scores(f"subtype {patients} --assign types/subtypes.aid").subtype == found.subtype).mean() > 0.9


@pytest.mark.slow
@pytest.mark.real_data
def test_the_demo_on_real_discharges(tmp_path):
    shown = run(f"demo nhds --out {tmp_path}")
    model = aid.load(tmp_path / "surrogate.aid")
    assert shown.count("Rationale for") == len(model.certificate_) == 11 and "Why row" in shown
    assert model.rationale().groupby("target").size().max() == 20 and "respiratory failure" in shown.lower()
    assert model.certificate_.rate.mean() < model.certificate_.baseline.mean()
