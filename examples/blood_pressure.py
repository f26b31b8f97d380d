"""Systolic blood pressure and cardiovascular disease, by body mass index and by sex.

    python examples/blood_pressure.py framingham.csv --out blood-pressure

The file is the Framingham teaching table, with one row per examination. The National Heart, Lung,
and Blood Institute provides it for teaching: it is altered, and not for publishing findings.
"""

import argparse

import pandas as pd

import forwhom as fw

LABELS = {
    "SEX": "sex",
    "AGE": "age at the last examination",
    "SYSBP": "systolic pressure (mmHg)",
    "DIABP": "diastolic pressure (mmHg)",
    "TOTCHOL": "total cholesterol (mg/dL)",
    "CURSMOKE": "smoking",
    "DIABETES": "diabetes",
    "BMI": "BMI",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--out", default="blood-pressure")
args = parser.parse_args()

exams = pd.read_csv(args.file)
healthy = exams.query("PERIOD == 1 and PREVCHD == 0 and PREVSTRK == 0")["RANDID"]
exams = exams[exams["RANDID"].isin(healthy)].assign(SEX=exams["SEX"].map({1: "male", 2: "female"}))
exams.attrs["labels"] = LABELS | {"CVD": "cardiovascular disease", "TIMECVD": "follow-up (days)"}
# Follow-up that ends early without cardiovascular disease ends in another death, or in loss.
died = (exams["CVD"] == 0) & (exams["DEATH"] == 1) & (exams["TIMEDTH"] <= exams["TIMECVD"])
exams["CVD"] = exams["CVD"].map({0: "no", 1: "yes"}).mask(died, "other death")

study = fw.analyze_hazard(
    exams,
    id="RANDID",
    visit="TIME",
    stop="TIMECVD",
    event="CVD",
    cause="yes",
    covariates=list(LABELS),
    interactions=[("SYSBP", "BMI"), ("SYSBP", "SEX")],
)
print(study, study.validation, sep="\n\n")
for check in study.interactions.checks:
    print(f"\n{check.pair}: ratio of hazard ratios {check.ratio}")
for profile in study.profiles[1:]:
    print(f"\n{profile.to_frame().groupby('level').nth([0, 12, 24]).to_string(index=False)}")
print(f"\nReport: {study.save(args.out) / 'report.html'}")
