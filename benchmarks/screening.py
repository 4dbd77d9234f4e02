"""How often screening lets an identifier pass, and how often it refuses an innocent column.

The rules were tuned on the columns of `benchmarks.columns`. Those here were written afterwards, and no threshold was
changed for them. They did expose two bugs, since fixed: part of a word counted as a word, and quarters as postcodes.
"""

import base64
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from aid_nb.blackbox.screening import suspicion
from benchmarks import columns, results
from benchmarks.columns import births, dates, letters, tables, text, words, zipf

SYLLABLES = "ba ko ne li mu ra te sko van der ia oz gul hal berg"


def name(rng, n, length=3):
    return words(rng, n, SYLLABLES, length)


def digits(rng, n, form, *widths):
    return text(form, *(rng.integers(10 ** (width - 1), 10**width, n) for width in widths))


IDENTIFIERS = {
    "krankenblatt": lambda r, n: r.integers(300_000, 720_000, n),
    "folio": lambda r, n: r.integers(1, 60_000, n),
    "dossier": lambda r, n: digits(r, n, "D{}-{}", 2, 5),
    "ipp": lambda r, n: 8_000_000_000 + r.integers(10**6, size=n),
    "nhs_spaced": lambda r, n: digits(r, n, "{} {} {}", 3, 3, 4),
    "aadhaar": lambda r, n: pd.Categorical(digits(r, n, "{} {} {}", 4, 4, 4)),
    "cpr": lambda r, n: text("{}-{}", births(r, n).strftime("%d%m%y"), r.integers(1000, 9999, n)),
    "rut": lambda r, n: digits(r, n, "{}.{}.{}-{}", 2, 3, 3, 1),
    "nhi": lambda r, n: text(
        "{}{}{}{}", letters(r, n), letters(r, n), letters(r, n), r.integers(1000, 9999, n)
    ),
    "kvnr": lambda r, n: text("{}{}", letters(r, n), r.integers(10**8, 10**9, n)),
    "iban": lambda r, n: digits(r, n, "DE{}{}{}", 2, 8, 10),
    "exported_as_float": lambda r, n: digits(r, n, "{}.0", 7),
    "float32_record": lambda r, n: r.integers(10**6, 10**7, n).astype("float32"),
    "mixed_formats": lambda r, n: np.where(r.random(n) < 0.5, digits(r, n, "H{}", 6), digits(r, n, "{}", 8)),
    "old_and_new_register": lambda r, n: (
        np.where(r.random(n) < 0.3, 10_000, 4_000_000) + r.integers(80_000, size=n)
    ),
    "trial_code": lambda r, n: text("SUBJ_{:03}", r.permutation(n)),
    "from_zero": lambda r, n: r.permutation(n).astype(float),
    "token": lambda r, n: [base64.b32encode(r.bytes(5)).decode() for _ in range(n)],
    "sha1": lambda r, n: [r.bytes(20).hex() for _ in range(n)],
    "hash32": lambda r, n: r.integers(-(2**31), 2**31, n),
    "accession": lambda r, n: digits(r, n, "1.2.840.{}.{}", 6, 9),
    "cognome": lambda r, n: zipf(r, text("{}ini", name(r, 1500, 2)), n, 0.6),
    "soyad": lambda r, n: np.char.upper(name(r, n)),
    "voornaam": lambda r, n: zipf(r, name(r, 200, 2), n, 0.6),
    "double_name": lambda r, n: text("{} {}-{}", name(r, n, 2), name(r, n, 2), name(r, n)),
    "with_title": lambda r, n: text("{} {}", r.choice(["Mr", "Mrs", "Ms"], n), name(r, n)),
    "επώνυμο": lambda r, n: words(r, n, "πα πα δο που λος νι κο λα ου γε", 4),
    "氏名": lambda r, n: text(
        "{} {}", words(r, n, "山 田 中 川 本 木 村", 2), words(r, n, "太 郎 花 子 一 美", 2)
    ),
    "login": lambda r, n: np.char.lower(text("{}{}", name(r, n, 2), r.integers(99, size=n))),
    "guardian": lambda r, n: np.where(r.random(n) < 0.6, "unknown", name(r, n)),
    "nato_il": lambda r, n: births(r, n).strftime("%d-%m-%Y"),
    "born": lambda r, n: births(r, n).strftime("%B %d, %Y"),
    "生年月日": lambda r, n: text("{}年{}月{}日", (born := births(r, n)).year, born.month, born.day),
    "bd": lambda r, n: births(r, n).strftime("%Y%m%d").astype(float),
    "syntynyt": lambda r, n: pd.Categorical(births(r, n)),
    "mother_born": lambda r, n: dates(r, n, "1978", 9000),
    "cp": lambda r, n: zipf(r, r.integers(28_001, 28_990, 150), n, 0.5),
    "pin": lambda r, n: zipf(r, r.integers(560_001, 562_200, 250), n, 0.7),
    "cep": lambda r, n: text("0{}-{:03}", r.integers(1000, 5999, n), r.integers(99, size=n) * 10),
    "kod": lambda r, n: text("0{}-{:03}", r.integers(5, size=n), r.integers(999, size=n)),
    "eircode": lambda r, n: text(
        "D{:02} {}{}", r.integers(24, size=n), letters(r, n), r.integers(100, 999, n)
    ),
    "contact": lambda r, n: digits(r, n, "07{} {}", 3, 6),
    "telefone": lambda r, n: r.integers(910_000_000, 969_999_999, n).astype(float),
    "courriel": lambda r, n: text("{}.{}@example.net", name(r, n), name(r, n)),
    "domicilio": lambda r, n: text(
        "Calle {} {}, {}º", name(r, n, 2), r.integers(90, size=n), r.integers(9, size=n)
    ),
    "location": lambda r, n: text("{:.5f},{:.5f}", r.normal(48, 0.1, n), r.normal(11, 0.1, n)),
    "anamnese": lambda r, n: [" ".join(name(r, r.integers(3, 12), 2)).capitalize() + "." for _ in range(n)],
    "drug_remark": lambda r, n: text("per Dr {}, hold until review", name(r, n)),
}
INNOCENT = {
    "edad": lambda r, n: (100 * r.beta(4, 2, n)).astype(int),
    "age_text": lambda r, n: np.where(r.random(n) < 0.05, "90+", r.integers(18, 90, n).astype(str)),
    "age_group": lambda r, n: text("{}-{}", low := r.integers(19, size=n) * 5, low + 4),
    "poids": lambda r, n: r.normal(78, 16, n).round(1),
    "pulse": lambda r, n: r.normal(84, 18, n).astype("int16"),
    "systolic": lambda r, n: r.integers(80, 200, n),
    "triglycerides": lambda r, n: r.lognormal(5, 0.6, n).astype(int),
    "lipase": lambda r, n: r.lognormal(4.5, 1.4, n).round(),
    "b12": lambda r, n: r.lognormal(6.1, 0.5, n).clip(150, 2000).astype(int),
    "afp": lambda r, n: r.lognormal(3, 3, n).astype(int),
    "neutrophils": lambda r, n: r.gamma(4, 1300, n).astype(int),
    "thrombo": lambda r, n: r.gamma(9, 28_000, n).astype(int),
    "copies": lambda r, n: np.where(r.random(n) < 0.6, 0, r.lognormal(9, 2.5, n)).astype(int),
    "crp_text": lambda r, n: text("{:.1f} mg/L", r.lognormal(3, 1, n)),
    "psa": lambda r, n: np.where(r.random(n) < 0.2, "not done", r.lognormal(1, 1, n).round(2).astype(str)),
    "visual_acuity": lambda r, n: text("20/{}", r.choice([20, 25, 30, 40, 50, 70, 100, 200], n)),
    "gleason": lambda r, n: text("{}+{}", *r.integers(3, 6, (2, n))),
    "tidal": lambda r, n: r.normal(480, 80, n).astype(int),
    "walk_m": lambda r, n: r.normal(380, 110, n).clip(0).astype(int),
    "geburtsgewicht": lambda r, n: r.normal(340, 55, n).astype(int) * 10,
    "diurese": lambda r, n: r.gamma(5, 330, n).astype(int),
    "theatre_minutes": lambda r, n: r.integers(20, 900, n),
    "since_last_stay": lambda r, n: r.exponential(400, n).astype(int),
    "coste": lambda r, n: r.lognormal(8.3, 0.8, n).astype(int),
    "reimbursed": lambda r, n: (2500 + 2500 * r.pareto(2, n)).astype(int),
    "billed": lambda r, n: r.normal(42_000, 9000, n).astype(int),
    "total_cost": lambda r, n: r.integers(500, 250_000, n),
    "outpatient_visits": lambda r, n: r.geometric(0.08, n),
    "week": lambda r, n: r.integers(1, 53, n),
    "onset_year": lambda r, n: (2024 - r.exponential(12, n)).astype(int),
    "quarter": lambda r, n: text("{}Q{}", r.integers(2015, 2024, n), r.integers(1, 5, n)),
    "ingreso": lambda r, n: dates(r, n, "2010", 4500).date,
    "surgery": lambda r, n: dates(r, n, "2023", 365).strftime("%d-%b-%y"),
    "sampled": lambda r, n: (
        dates(r, n, "2020", 900) + pd.to_timedelta(r.integers(1440, size=n), "min")
    ).astype(str),
    "huvuddiagnos": lambda r, n: np.char.lower(columns.icd10(r, n)),
    "injury": lambda r, n: zipf(r, text("S{:02}.{:03}A", *r.integers([99, 999], size=(400, 2)).T), n),
    "secondary_dx": lambda r, n: np.where(r.random(n) < 0.5, None, columns.icd10(r, n)),
    "opcs": lambda r, n: zipf(r, text("{}{}", letters(r, 300), r.integers(100, 999, 300)), n),
    "ccam": lambda r, n: zipf(
        r, text("{0}{1}{0}A00{2}", letters(r, 200), letters(r, 200), r.integers(9, size=200)), n
    ),
    "morphology": lambda r, n: zipf(r, text("{}/3", r.integers(8000, 9990, 80)), n, 1.3),
    "ndc": lambda r, n: zipf(r, digits(r, 300, "{}-{}-{}", 5, 4, 2), n),
    "wirkstoff": lambda r, n: zipf(r, text("{}pril", name(r, 150, 2)), n, 1.2),
    "service": lambda r, n: zipf(r, text("{} Surgery", name(r, 35, 2)), n),
    "county": lambda r, n: zipf(r, name(r, 25), n),
    "mobile": lambda r, n: r.choice(["yes", "no", "unknown"], n),
    "phone": lambda r, n: r.choice(["landline", "mobile", "none"], n),
    "nyha": lambda r, n: pd.Categorical(r.choice(["I", "II", "III", "IV"], n), ordered=True),
    "lives": lambda r, n: r.choice(["alone at home", "with a partner or family", "in a nursing home"], n),
}
BATTERIES = {"tuned on": (columns.IDENTIFIERS, columns.INNOCENT), "held out": (IDENTIFIERS, INNOCENT)}


def measure(battery: str, sizes: Any = columns.SIZES, seed: int = 0) -> pd.DataFrame:
    """A verdict for each column and size, under its name and a meaningless one, with and without patient ids."""
    rows = []
    for n_patients, stays in sizes:
        *both, patients = tables(*BATTERIES[battery], n_patients, stays, seed)
        for identifier, table in zip((True, False), both, strict=True):
            for each, named, known in product(table, (True, False), (True, False)):
                column = table[each].rename(each if named else "v7")
                refused = bool(suspicion(column, len(table), patients if known else None))
                rows.append(
                    (battery, identifier, each, n_patients, stays, named, known, refused != identifier)
                )
    return pd.DataFrame(
        rows, columns=["battery", "identifier", "column", "patients", "stays", "named", "known", "wrong"]
    )


if __name__ == "__main__":
    quick = results.arguments(__doc__).parse_args().quick
    verdicts = pd.concat(
        [measure(each, columns.SIZES[:1] if quick else columns.SIZES, 7) for each in BATTERIES]
    )
    rates = (
        verdicts.groupby(["battery", "identifier", "column", "named"], sort=False).wrong.mean().reset_index()
    )
    rates = rates.groupby(["battery", "identifier", "named"], sort=False).wrong.agg(
        columns="size", error="mean"
    )
    results.save("screening", rates.reset_index(), settings={"sizes": columns.SIZES}, quick=quick)
