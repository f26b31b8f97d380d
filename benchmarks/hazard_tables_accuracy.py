"""Held-out concordance on public tables, beside Cox's model, at 50 events up to the whole table.

Each draw fits both on a sample of subjects, and ranks the rest by one number: Cox's linear
predictor, or the booster's risk over its default horizon.
"""

import argparse

import numpy as np
import pandas as pd
from harness import SHARED, publish

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.cohort.indicators import Indicators
from forwhom.core.questions import noting
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.hazard import measures
from forwhom.hazard.grid import TimeGrid

# file: identifier, start, stop, event and covariates
TABLES = {
    "actg175": "pidnum - days cens age wtkg hemo homo drugs karnof preanti race gender symptom "
    "cd40 cd80 arm",
    "bladder2": "id start stop event rx number size",
    "cgd": "id tstart tstop status treat sex age height weight inherit steroids propylac hos.cat",
    "colon": "id - time status rx sex age obstruct perfor adhere nodes differ extent surg",
    "framingham_cvd_startstop": "RANDID start stop event SEX AGE SYSBP DIABP TOTCHOL CIGPDAY "
    "DIABETES BMI BPMEDS HEARTRTE GLUCOSE",
    "mgus2": "id - ptime pstat age sex hgb creat mspike",
    "myeloid": "id - futime death trt sex flt3",
    "nafld_people": "id - futime status age male weight height bmi",
    "pbc_startstop": "id tstart tstop death trt age sex stage ascites bili albumin "
    "protime alk.phos",
    "rhc": "ptid - t3d30 dth30 cat1 ca age sex surv2md1 das2d3pc aps1 scoma1 meanbp1 wblc1 hrt1 "
    "resp1 temp1 pafi1 alb1 hema1 bili1 crea1 sod1 pot1 paco21 ph1 swang1 dnr1",
    "rotterdam": "pid - rfs_years rfs year age meno size grade nodes pgr er hormon chemo",
    "stanford_heart": "id start stop event age year surgery transplant",
}


REAL = {"bladder2": ["number=8"]}


def load(name):
    who, start, stop, event, *covariates = TABLES[name].split()
    rows = pd.read_csv(SHARED / "data" / f"{name}.csv.gz")
    rows = rows[rows["etype"] == 2] if name == "colon" else rows
    named = {"id": who, "start": start.strip("-") or None, "stop": stop, "event": event}
    roles = SpellRoles.of(named | {"covariates": covariates, "real": REAL.get(name)}, [])
    with noting():
        return read_spells(rows, roles), roles


def cox(train, test):
    """The linear predictor from Breslow's partial likelihood. A faint ridge keeps it finite."""
    indicators = Indicators.fit(train.features, drop_first=True)
    x = indicators.transform(train.features)
    centre, spread = x.mean(axis=0), x.std(axis=0).clip(min=1e-9)
    x, ended = (x - centre) / spread, train.event == 1
    at_risk = (train.start < train.stop[ended, None]) & (train.stop[ended, None] <= train.stop)
    slopes = np.zeros(x.shape[1])
    for _ in range(25):
        shares = at_risk * np.exp(x @ slopes)
        shares /= shares.sum(axis=1, keepdims=True)
        means = shares @ x
        information = (x.T * shares.sum(axis=0)) @ x - means.T @ means + 0.1 * np.eye(len(slopes))
        step = np.linalg.solve(information, (x[ended] - means).sum(axis=0) - 0.1 * slopes)
        slopes += step / max(1, 2 * abs(step).max())
        if abs(step).max() < 1e-4:
            break
    return indicators.transform(test.features) @ (slopes / spread)


def concordance(test, scores):
    pairs = measures.concordant_pairs(test, TimeGrid.fit(test, 20), lambda rows, _: scores[rows], 0)
    return measures.concordance(pairs, test.design).estimate


def split(spells, n_events, seed):
    """Random subjects with about this many events between them, and the rest."""
    place = np.random.default_rng(seed).permutation(spells.subject.max() + 1)[spells.subject]
    chosen = place <= np.sort(place[spells.event == 1])[n_events - 1]
    return spells.take(np.flatnonzero(chosen)), spells.take(np.flatnonzero(~chosen))


def one_draw(spells, roles, n_events, seed):
    train, test = split(spells, n_events, seed)
    model = fw.HazardBooster(n_jobs=1, random_state=seed).fit_spells(train, roles)
    return concordance(test, model.risk(test.features)), concordance(test, cox(train, test))


def sizes(spells):
    """From 50 to 500 events, and on a large table, 70% of them all."""
    most = int(0.7 * spells.n_events)
    return [size for size in (50, 100, 200, 500) if size <= most] + [most] * (most > 600)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=24, help="of each table, over its small sizes")
    draws, found = parser.parse_args().draws, []
    for name in TABLES:
        spells, roles = load(name)
        small = [size for size in sizes(spells) if size <= 500]
        cases = {", ".join(map(str, small)): np.resize(small, draws)}
        cases |= {f"{size:,}": [size] * (draws // 4) for size in sizes(spells) if size > 500}
        for events, counts in cases.items():
            drawn = enumerate(counts, FIRST_SEALED_SEED)
            ours, theirs = np.array([one_draw(spells, roles, n, seed) for seed, n in drawn]).T
            gain = pd.Series(ours - theirs)
            numbers = (round(each, 3) for each in (theirs.mean(), gain.mean(), gain.sem()))
            found.append((name.split("_")[0], events, len(gain), *numbers))
    columns = ["table", "events", "draws", "Cox", "booster_less_Cox", "standard_error"]
    publish("hazard_tables_accuracy", pd.DataFrame(found, columns=columns))
