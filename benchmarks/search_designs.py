"""Studies with a constant effect, and with planted variation, on which the search is judged."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from forwhom.core.seeds import generator
from forwhom.data.random_parts import random_function, standardised
from forwhom.data.random_studies import FAMILIES, random_study

ROLES = {"treatment": "w", "outcome": "y", "better": "higher", "covariates": "x*"}
NULL_PEOPLE, PLANTED_PEOPLE = 1000, 2000


@dataclass(frozen=True)
class Study:
    """`effect` is each row's true effect, and `members` marks a planted subgroup."""

    table: pd.DataFrame
    options: dict = field(default_factory=lambda: ROLES)
    effect: np.ndarray | None = None
    members: np.ndarray | None = None


def confounded(rng, n):
    """5 to 20 mixed covariates, and the chance of treatment and the prognosis that they give."""
    people = FAMILIES[rng.choice(["linear", "bent"])](rng, n)
    chance = people.propensity[:n].clip(0.03, 0.97)
    return people.table.iloc[:n], people.x[:n], chance, people.prognosis[:n]


def drawn(family=None, outcome=None, n=NULL_PEOPLE):
    def study(rng, seed):
        found = random_study(seed, family and rng.choice(family), n, outcome, "constant")
        return Study(found.table, found.options)

    return study


def rare_events(rng, seed, n=2 * NULL_PEOPLE):
    table, _, chance, prognosis = confounded(rng, n)
    w = rng.random(n) < chance
    risk = 0.9 * expit(-3.7 + 0.8 * standardised(prognosis)) + 0.01 * w
    return Study(table.assign(w=w * 1, y=(rng.random(n) < risk) * 1))


def unequal_noise(rng, seed, n=NULL_PEOPLE):
    """The noise grows with one covariate for everyone, and with another among the treated."""
    table, x, chance, prognosis = confounded(rng, n)
    w = rng.random(n) < chance
    noise = np.exp(0.6 * x[:, 0] + 0.5 * w * (x[:, 1] > 0)) * rng.standard_t(6, n)
    return Study(table.assign(w=w * 1, y=prognosis + 0.5 * w + noise))


def twenty_clusters(rng, seed, n=NULL_PEOPLE):
    """Hospitals differ in size, outcome and effect. In half of the studies they are randomised."""
    table, _, chance, prognosis = confounded(rng, n)
    place = rng.choice(20, n, p=rng.dirichlet(np.full(20, 6.0)))
    level, gain, beds = rng.normal(size=(3, 20))[:, place]
    w = rng.permutation(20)[place] < 10 if seed % 2 else rng.random(n) < chance
    y = prognosis + 0.4 * level + w * (0.5 + 0.2 * gain) + rng.normal(size=n)
    known = {"propensity": 0.5} if seed % 2 else {}
    table = table.assign(x_beds=beds, place=place, w=w * 1, y=y)
    return Study(table, ROLES | {"cluster": "place"} | known)


def survival(rng, seed, n=NULL_PEOPLE):
    """No effect at all, since a constant hazard ratio would not be a constant difference."""
    table, x, chance, prognosis = confounded(rng, n)
    w = rng.random(n) < chance
    event = rng.weibull(1.3, n) * 5 * np.exp(0.5 * standardised(prognosis))
    censoring = rng.exponential(9 * np.exp(0.3 * x[:, 0] - 0.3 * w))
    table = table.assign(w=w * 1, y=(event <= censoring) * 1, time=np.minimum(event, censoring))
    return Study(table, ROLES | {"time": "time", "horizon": 4, "better": "lower"})


def three_arms(rng, seed, n=NULL_PEOPLE):
    table, x, chance, prognosis = confounded(rng, n)
    utility = np.column_stack([np.zeros(n), logit(chance), 0.5 * x[:, 0]])
    arm = (utility + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = prognosis + np.array([0, 0.4, 0.4])[arm] + rng.normal(size=n)
    return Study(table.assign(w=np.array(list("ABC"))[arm], y=y), ROLES | {"control": "A"})


def dose(rng, seed, n=NULL_PEOPLE):
    """One curve for everyone, which is bent in half of the studies."""
    table, _, chance, prognosis = confounded(rng, n)
    amount = 4 + logit(chance) + rng.normal(size=n)
    curve = 0.5 * amount - seed % 2 * 0.08 * (amount - 4) ** 2
    table = table.assign(w=amount, y=prognosis + curve + rng.normal(size=n))
    return Study(table, ROLES | {"dose": True})


NULLS = {
    "all kinds of confounding": drawn(),
    "events": drawn(["linear", "bent", "survey"], "binary"),
    "rare events": rare_events,
    "skewed costs": drawn(["linear", "bent"], "skewed"),
    "unequal noise": unequal_noise,
    "20 clusters": twenty_clusters,
    "survival": survival,
    "three arms": three_arms,
    "a dose": dose,
    "gaps in a confounder": drawn(["lost_values", "never_taken"]),
    "120 people": drawn(["linear", "trial"], n=120),
}


def above(values, share):
    return values > np.quantile(values, 1 - share)


def one_condition(rng, table, x):
    return above(rng.choice([-1, 1]) * x[:, 0], 0.25)


def two_conditions(rng, table, x):
    share = rng.uniform(0.4, 0.625)
    first, second = above(x[:, 0], share), rng.choice([-1, 1]) * x[:, 1]
    return first & (second > np.quantile(second[first], 1 - 0.25 / share))


def a_range(rng, table, x):
    start = rng.uniform(0.45, 0.8)
    return above(x[:, 0], start) & ~above(x[:, 0], start - 0.25)


def some_levels(rng, table, x):
    return table["x_ward"].isin(rng.choice(list("abcdefgh"), 2, replace=False)).to_numpy()


def marker(rng, table, x):
    return table["x_marker"].to_numpy() == 1


# The shape of the effect, how many standard errors it stands out by, and whether it is an event.
PLANTED = {
    "one condition": (one_condition, 4.5, False),
    "two conditions": (two_conditions, 4.5, False),
    "two conditions, an event": (two_conditions, 4.5, True),
    "two conditions, no sign in the pooled outcome": (two_conditions, 4.5, False),
    "a range": (a_range, 4.5, False),
    "a set of levels": (some_levels, 4.5, False),
    "a yes/no marker": (marker, 4.5, False),
    "a faint marker": (marker, 3.0, False),
    "a straight trend": (lambda rng, table, x: x[:, 0], 3.5, False),
    "smooth": (lambda rng, table, x: random_function(rng, x, 3, bent=0.7), 4.5, False),
    "dense": (lambda rng, table, x: x @ rng.normal(size=x.shape[1]), 4.5, False),
}


def null_study(family, seed):
    return NULLS[family](generator(seed, "null", family), seed)


def planted_study(family, seed, strength=None, n=PLANTED_PEOPLE):
    """Some gain and the others lose, so that the true rule beats treating people alike.

    The size is set by a test that is told the shape and the true models: the slope of the doubly
    robust scores on that shape.
    """
    rng, (draw, usual, is_event) = generator(seed, "planted", family), PLANTED[family]
    table, x, chance, prognosis = confounded(rng, n)
    marked, ward = (rng.random(n) < 0.25) * 1, rng.choice(list("abcdefgh"), n)
    table = table.assign(x_marker=marked, x_ward=ward)
    raw = draw(rng, table, x)
    shape, risk = standardised(raw * 1.0), 0.2 + 0.5 * expit(-0.7 + prognosis)
    noise = (risk * (1 - risk) if is_event else 1) / (chance * (1 - chance))
    size = (strength or usual) * np.sqrt(np.mean(shape**2 * noise) / n)
    members = raw if raw.dtype == bool else None
    # In a subgroup of a quarter, this offset makes gain and loss equally plain.
    effect = rng.choice([-1, 1]) * size * (shape - (0.27 if members is not None else 0))
    w = rng.random(n) < chance
    if is_event:
        y = (rng.random(n) < risk + w * effect) * 1
    else:
        exposure = w - chance if "no sign" in family else w
        y = prognosis + exposure * effect + rng.normal(size=n)
    return Study(table.assign(w=w * 1, y=y), ROLES, effect, members)
