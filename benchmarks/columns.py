"""Simulated identifier columns and innocent clinical ones, for the tests and the benchmark of screening."""

import hashlib
import uuid

import numpy as np
import pandas as pd


def words(rng, n, parts="an ber son ka mi ro ten vic lo dar el wu sha ning", length=3):
    return np.array(["".join(each).title() for each in rng.choice(parts.split(), (n, length))])


def zipf(rng, labels, n, power=1.0):
    """Draws in which a few labels are common and most are rare."""
    weights = (np.arange(len(labels)) + 2.0) ** -power
    return rng.choice(labels, n, p=weights / weights.sum())


def text(form, *parts):
    return [form.format(*each) for each in zip(*parts, strict=True)]


def letters(rng, n):
    return rng.choice(list("ABCDEFGHJKLMNPRSTW"), n)


def dates(rng, n, start, days):
    return pd.Timestamp(start) + pd.to_timedelta(rng.integers(days, size=n), "D")


def births(rng, n):
    return dates(rng, n, "1930", 27_000)


def icd10(rng, n):
    return zipf(rng, text("{}{:02}.{}", letters(rng, 900), *rng.integers([99, 9], size=(900, 2)).T), n)


# Each gives one value for each of n patients.
IDENTIFIERS = {
    "six digits": lambda r, n: r.integers(10**5, 10**6, n),
    "up to eight digits": lambda r, n: r.integers(10**8, size=n),
    "ten digits": lambda r, n: r.integers(4 * 10**9, 7 * 10**9, n),
    "counter": lambda r, n: np.arange(n) + 1,
    "counter from 50000": lambda r, n: r.permutation(n) + 50_000,
    "counter with gaps": lambda r, n: 2_000_000 + r.integers(1, 40, n).cumsum(),
    "two sites": lambda r, n: r.choice([1_000_000, 7_000_000], n) + r.integers(90_000, size=n),
    "floats with gaps": lambda r, n: np.where(r.random(n) < 0.1, np.nan, r.integers(10**6, 10**7, n)),
    "nullable": lambda r, n: pd.array(r.integers(10**5, 10**6, n), dtype="Int64"),
    "zero if unknown": lambda r, n: r.integers(10**8, 10**9, n) * (r.random(n) < 0.6),
    "padded": lambda r, n: text("{:08}", r.integers(10**6, size=n)),
    "prefixed": lambda r, n: text("MRN-{:06}", r.integers(10**6, size=n)),
    "short prefixed": lambda r, n: text("P{:04}", r.permutation(n)),
    "letter and digits": lambda r, n: text("{}{:06}", letters(r, n), r.integers(10**6, size=n)),
    "check letter": lambda r, n: text("{}{}", r.integers(10**7, 10**8, n), letters(r, n)),
    "category of numbers": lambda r, n: pd.Categorical(r.integers(10**5, 10**6, n)),
    "social security": lambda r, n: text("{}-{}-{}", *r.integers([100, 10, 1000], [900, 99, 9999], (n, 3)).T),
    "dotted national": lambda r, n: text("{}.{}.{}-{}", *r.integers(100, 999, (3, n)), r.integers(10, 99, n)),
    "sha256": lambda r, n: [hashlib.sha256(r.bytes(8)).hexdigest() for _ in range(n)],
    "short hash": lambda r, n: [r.bytes(4).hex() for _ in range(n)],
    "signed hash": lambda r, n: r.integers(-(2**63), 2**63 - 1, n),
    "uuid": lambda r, n: [uuid.UUID(bytes=r.bytes(16)) for _ in range(n)],
    "surname": words,
    "common surnames": lambda r, n: zipf(r, words(r, 3000), n, 0.7),
    "a few surnames": lambda r, n: r.choice(["Smith", "Garcia", "Nguyen", "Okoro", "Rossi", "Lindqvist"], n),
    "first name": lambda r, n: zipf(r, words(r, 300, length=2), n, 0.5),
    "full name": lambda r, n: text("{} {}", words(r, n, length=2), words(r, n)),
    "capitals": lambda r, n: np.char.upper(text("{}, {}", words(r, n), words(r, n, length=2))),
    "cyrillic name": lambda r, n: words(r, n, "ив ан ов пет ро си дор ко ва ле"),
    "chinese name": lambda r, n: words(r, n, "王 李 张 刘 陈 杨 伟 芳 娜 敏 静 强"),
    "category of names": lambda r, n: pd.Categorical(words(r, n)),
    "birth date": births,
    "birth date objects": lambda r, n: births(r, n).date,
    "birth date text": lambda r, n: births(r, n).strftime("%d.%m.%Y"),
    "birth date in words": lambda r, n: births(r, n).strftime("%d %b %Y"),
    "birth date number": lambda r, n: births(r, n).strftime("%Y%m%d").astype(int),
    "birth date of the old": lambda r, n: dates(r, n, "1932", 6000),
    "zip": lambda r, n: r.integers(10_000, 10_300, n),
    "zip of a region": lambda r, n: zipf(r, r.integers(60_000, 63_000, 200), n),
    "zip text": lambda r, n: text("{:05}", zipf(r, r.integers(1000, 99_999, 400), n, 0.6)),
    "zip+4": lambda r, n: text("{}-{:04}", r.integers(10_000, 10_300, n), r.integers(9999, size=n)),
    "british postcode": lambda r, n: text(
        "LS{} {}{}{}", *r.integers(1, 10, (2, n)), letters(r, n), letters(r, n)
    ),
    "dutch postcode": lambda r, n: text("{} {}{}", r.integers(1000, 1100, n), letters(r, n), letters(r, n)),
    "phone": lambda r, n: text("+49 30 {}", r.integers(10**6, 10**7, n)),
    "phone in pairs": lambda r, n: text("06 {} {} {} {}", *r.integers(10, 99, (4, n))),
    "phone number": lambda r, n: r.choice([212, 646, 917], n) * 10**7 + r.integers(10**7, size=n),
    "e-mail": lambda r, n: text("{}@example.org", words(r, n)),
    "address": lambda r, n: text("{} {} Road", r.integers(1, 200, n), words(r, n, length=2)),
    "german address": lambda r, n: text("{}str. {}", words(r, n, length=2), r.integers(1, 90, n)),
    "note": lambda r, n: text("{} lives alone", words(r, n)),
    "rare note": lambda r, n: np.where(
        r.random(n) < 0.4, text("Tochter {} ruft am Abend an", words(r, n)), "-"
    ),
    "unit_number": lambda r, n: r.integers(3_000_000, 3_400_000, n),
    "study_subject": lambda r, n: text("{:02}-{:03}", np.arange(n) % 7 + 1, np.arange(n) // 7),
    "raw_key": lambda r, n: [r.bytes(8) for _ in range(n)],
    "growing_register": lambda r, n: (9e6 * r.beta(3, 1, n)).astype(int),
}

# Each gives one value for each of n stays, under its usual name.
INNOCENT = {
    "age": lambda r, n: r.integers(18, 95, n),
    "age_at_admission": lambda r, n: r.normal(62, 17, n).clip(0, 104).round(),
    "age_in_days": lambda r, n: r.normal(22_000, 5000, n).astype(int),
    "birth_year": lambda r, n: r.integers(1925, 2005, n),
    "age_band": lambda r, n: text("[{0}0-{0}9]", r.integers(10, size=n)),
    "sex": lambda r, n: r.choice(["F", "M"], n),
    "mobile": lambda r, n: r.choice(["unaided", "with help"], n),
    "address": lambda r, n: r.choice(["urban", "suburban", "rural"], n),
    "has_phone": lambda r, n: r.random(n) < 0.8,
    "race": lambda r, n: r.choice(["White", "Black", "Asian", "Other"], n),
    "creatinine": lambda r, n: r.lognormal(size=n).round(2),
    "sodium": lambda r, n: r.normal(139, 4, n).round(),
    "glucose": lambda r, n: r.lognormal(4.8, 0.4, n).astype(int),
    "platelets": lambda r, n: r.normal(250_000, 70_000, n).astype(int),
    "platelets_rounded": lambda r, n: r.integers(150, 450, n) * 1000,
    "wbc": lambda r, n: r.lognormal(9, 0.4, n).astype(int),
    "nt_probnp": lambda r, n: r.lognormal(7, 1.3, n).astype(int),
    "ferritin": lambda r, n: r.lognormal(5.5, 1.1, n).astype(int),
    "viral_load": lambda r, n: (10 ** r.normal(4.5, 1.3, n)).astype(int),
    "troponin": lambda r, n: np.where(r.random(n) < 0.3, "<0.01", r.lognormal(size=n).round(3).astype(str)),
    "hb": lambda r, n: np.char.replace(r.normal(13, 2, n).round(1).astype(str), ".", ","),
    "birth_weight": lambda r, n: r.normal(3300, 550, n).astype(int),
    "urine_output": lambda r, n: r.gamma(4, 400, n).astype(int),
    "fluid_balance": lambda r, n: r.normal(0, 1500, n).astype(int),
    "steps": lambda r, n: r.gamma(2, 3000, n).astype(int),
    "cost": lambda r, n: r.lognormal(9, 1, n).astype(int),
    "charges": lambda r, n: r.lognormal(10, 1, n).round(2),
    "cost_in_cents": lambda r, n: r.lognormal(13.5, 1, n).astype(int),
    "tariff": lambda r, n: zipf(r, r.lognormal(8.5, 0.9, 150).astype(int), n),
    "amount_paid": lambda r, n: text("${:,.2f}", r.lognormal(8, 1, n)),
    "prior_stays": lambda r, n: r.poisson(2, n),
    "hours_in_icu": lambda r, n: r.exponential(90, n).astype(int),
    "day_of_year": lambda r, n: r.integers(1, 366, n),
    "percentile": lambda r, n: r.integers(101, size=n),
    "admission_type_id": lambda r, n: r.integers(1, 9, n),
    "blood_pressure": lambda r, n: text("{}/{}", r.integers(90, 180, n), r.integers(50, 110, n)),
    "dose": lambda r, n: text("{} mg", r.integers(1, 200, n) * 5),
    "icd10": icd10,
    "icd10_bare": lambda r, n: np.char.replace(icd10(r, n), ".", ""),
    "icd9": lambda r, n: zipf(r, text("{:03}.{}", r.integers(1, 999, 700), r.integers(10, size=700)), n),
    "icd9_number": lambda r, n: zipf(r, r.integers(100, 999, 700), n),
    "atc": lambda r, n: zipf(r, text("{0}{1:02}{0}A0{2}", letters(r, 300), *r.integers(1, 9, (2, 300))), n),
    "drg": lambda r, n: zipf(r, r.permutation(700) + 1, n),
    "cpt": lambda r, n: zipf(r, r.integers(10_000, 99_999, 200), n),
    "drug": lambda r, n: zipf(r, np.char.lower(text("{}mab", words(r, 200))), n, 1.2),
    "specialty": lambda r, n: zipf(r, text("{}ology", words(r, 60)), n),
    "ward": lambda r, n: text("Ward {}", r.integers(1, 45, n)),
    "bed": lambda r, n: text("{}{}", letters(r, n), r.integers(1, 12, n)),
    "disposition": lambda r, n: zipf(r, text("Discharged to a home of type {}", letters(r, 18)), n),
    "admitted": lambda r, n: dates(r, n, "2015", 3000),
    "admitted_text": lambda r, n: dates(r, n, "2022", 700).strftime("%d/%m/%Y"),
    "admitted_at": lambda r, n: (
        pd.Timestamp("2023", tz="UTC") + pd.to_timedelta(r.integers(3e7, size=n), "s")
    ),
    "month": lambda r, n: dates(r, n, "2018", 2000).to_period("M").to_timestamp(),
    "arrival": lambda r, n: text("{:02}:{:02}", r.integers(24, size=n), r.integers(60, size=n)),
    "waited": lambda r, n: pd.to_timedelta(r.integers(10**5, size=n), "s"),
    "ops": lambda r, n: zipf(r, text("5-{}.{}", r.integers(100, 999, 300), r.integers(9, size=300)), n),
    "hrg": lambda r, n: zipf(
        r, text("{}{}{:02}Z", letters(r, 200), letters(r, 200), r.integers(60, size=200)), n
    ),
}
SIZES = [(60, 1), (60, 3), (60, 12), (1000, 1), (1000, 3), (1000, 12)]  # patients, and stays each


def tables(identifiers, innocent, n_patients, stays, seed=0):
    """Both kinds of column for the same stays, in random order, and each stay's patient."""
    rng = np.random.default_rng([seed, n_patients, stays])
    extra = rng.integers(n_patients, size=n_patients * (stays - 1))
    patients = rng.permutation(np.append(np.arange(n_patients), extra))
    own = pd.DataFrame({name: make(rng, n_patients) for name, make in identifiers.items()})
    clinical = pd.DataFrame({name: make(rng, len(patients)) for name, make in innocent.items()})
    return own.iloc[patients].reset_index(drop=True), clinical, patients
