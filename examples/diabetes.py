"""The study of Ogallo et al. (2021): four diabetes drug classes and 30-day readmission.

    python examples/diabetes.py diabetic_data.csv --out diabetes-report

The file is "Diabetes 130-US Hospitals for Years 1999-2008" (Strack et al. 2014; CC BY 4.0), data
set 296 of the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import forwhom as fw

DRUGS = {
    "biguanides": ["metformin"],
    "insulin": ["insulin"],
    "sulfonylureas": [
        *["acetohexamide", "chlorpropamide", "glimepiride", "glipizide", "glyburide"],
        *["tolazamide", "tolbutamide"],
    ],
    "thiazolidinediones": ["pioglitazone", "rosiglitazone", "troglitazone"],
}
# The covariates of the paper's propensity models, less the length of stay, which is a number.
MODIFIERS = [
    *["race", "gender", "age_group", "discharge_disposition", "admission_source"],
    *["primary_diagnosis", "hba1c_result", "medical_specialty"],
]
DIED_OR_HOSPICE = [11, 13, 14, 19, 20, 21]
ICD9_GROUPS = {
    "Circulatory": [*range(390, 460), 785],
    "Respiratory": [*range(460, 520), 786],
    "Digestive": [*range(520, 580), 787],
    "Diabetes": [250],
    "Injury": range(800, 1000),
    "Musculoskeletal": range(710, 740),
    "Genitourinary": [*range(580, 630), 788],
    "Neoplasms": range(140, 240),
}
SPECIALTIES = {
    "Missing": ["?"],
    "Internal medicine": ["InternalMedicine"],
    "Family/general practice": ["Family/GeneralPractice"],
    "Cardiology": ["Cardiology", "Cardiology-Pediatric"],
}


def grouped(values, groups, rest="Other"):
    names = {value: name for name, members in groups.items() for value in members}
    return values.map(names).fillna(rest)


def cohort(path):
    """Each patient's first stay that did not end in death or a hospice."""
    raw = pd.read_csv(path, keep_default_na=False, low_memory=False)
    raw = raw[~raw.discharge_disposition_id.isin(DIED_OR_HOSPICE)]
    raw = raw.sort_values("encounter_id").drop_duplicates("patient_nbr").reset_index(drop=True)
    races = {"Caucasian": ["Caucasian"], "African American": ["AfricanAmerican"], "Missing": ["?"]}
    diagnosis = np.floor(pd.to_numeric(raw.diag_1, errors="coerce"))
    hba1c = {"Normal": ["Norm"], "7 to 8": [">7"], "Above 8": [">8"]}
    surgery = raw.medical_specialty[raw.medical_specialty.str.match("Surg")]
    age = raw.age.str.extract(r"(\d+)")[0].astype(int)
    ages = ["Under 30", "30 to 59", "60 or older"]
    table = pd.DataFrame(
        {
            "race": grouped(raw.race, races),
            "gender": raw.gender.replace("Unknown/Invalid", "Unknown"),
            "age_group": pd.cut(age, [0, 30, 60, 200], right=False, labels=ages),
            "discharge_disposition": grouped(raw.discharge_disposition_id, {"Home": [1]}),
            "admission_source": grouped(
                raw.admission_source_id, {"Emergency room": [7], "Referral": [1, 2, 3]}
            ),
            "primary_diagnosis": grouped(diagnosis, ICD9_GROUPS),
            "hba1c_result": grouped(raw.A1Cresult, hba1c, "Not tested"),
            "medical_specialty": grouped(
                raw.medical_specialty, {**SPECIALTIES, "Surgery": surgery.unique()}
            ),
            "time_in_hospital": raw.time_in_hospital,
            "readmitted_30d": (raw.readmitted == "<30") * 1,
        }
    )
    for name, drugs in DRUGS.items():
        # A combination pill, such as glyburide-metformin, counts for each of its classes.
        pills = [column for column in raw if set(column.split("-")) & set(drugs)]
        table[name] = (raw[pills] != "No").any(axis=1) * 1
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="UCI's diabetic_data.csv")
    parser.add_argument("--out", type=Path, default=Path("diabetes-report"))
    parser.add_argument("--replicates", type=int, default=999)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()

    table = cohort(arguments.file)
    print(f"{len(table):,} patients, of whom {table.readmitted_30d.sum():,} were readmitted.\n")
    study = fw.scan(
        table,
        treatment=list(DRUGS),
        outcome="readmitted_30d",
        better="lower",
        covariates=[*MODIFIERS, "time_in_hospital"],
        modifiers=MODIFIERS,
        method=["effect", "cass", "mcass", "wcass"],
        replicates=arguments.replicates,
        jobs=arguments.jobs,
    )
    print(study.summary())

    found = next(
        s for s in study.scans if (s.treatment, s.method) == ("thiazolidinediones", "cass")
    )
    excess = found.unusual.subgroup
    print(
        f"\nThe thiazolidinedione subgroup: {found.rule}.\n"
        f"{excess.people:,} treated patients, with an odds ratio of {excess.odds_ratio:.2f} "
        f"against all the untreated. Of the {100 * excess.risk_difference:.1f} points of added "
        f"risk, {100 * excess.baseline_risk:.1f} are baseline risk.\n"
        "Discharge and length of stay are settled after treatment starts. They are here because "
        "the paper used them, and a study of your own should leave such columns out."
    )
    print(f"\nReport: {study.save(arguments.out) / 'report.html'}")


if __name__ == "__main__":
    main()
