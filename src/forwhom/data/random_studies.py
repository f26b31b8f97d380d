"""One generator of random studies with known truth, on which methods are developed and judged.

Methods are developed on seeds below `FIRST_SEALED_SEED`. Published figures come from the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from forwhom.core.errors import InputError
from forwhom.core.seeds import generator
from forwhom.data.random_parts import (
    random_covariates,
    random_function,
    random_subgroup,
    random_terms,
    standardised,
)

FIRST_SEALED_SEED = 100_000
EFFECTS = ("constant", "subgroup", "smooth", "dense")
OUTCOMES = ("continuous", "binary", "skewed")
_UNSAMPLED = 20_000  # people drawn beside the study's own, to give the population's average


@dataclass(frozen=True, eq=False)
class RandomStudy:
    """A `table` of covariates `x0`, `x1`, ..., treatment `w` and outcome `y`, with its truth.

    `forwhom.analyze(table, **options)` analyses it. `truth` has, for each row, the `effect`, the
    `propensity`, the `untreated` mean and whether the person is in the planted `subgroup`.
    `average` is the population's average effect. A constant effect is constant as a difference.
    """

    family: str
    outcome: str
    effect: str
    table: pd.DataFrame
    options: dict[str, Any]
    truth: pd.DataFrame
    average: float

    @property
    def covariates(self) -> pd.DataFrame:
        return self.table.filter(regex="^x")


@dataclass
class Population:
    """People before treatment. The study's `n` come first. `x` holds what may modify the effect."""

    n: int
    table: pd.DataFrame
    x: np.ndarray
    propensity: np.ndarray
    prognosis: np.ndarray  # the untreated mean, in standard deviations of the noise
    options: dict[str, Any] = field(default_factory=dict)
    lottery: np.ndarray | None = None  # treated if below the propensity; None for a draw each
    recorded: np.ndarray | float = 1.0  # the chance of having an outcome
    population_weights: np.ndarray | None = None


def _confounded(
    rng: np.random.Generator, n: int, bent: float = 0.5, p: int = 0, steering: float = 0.0
) -> Population:
    """Some terms drive both treatment and outcome, and others only one of them."""
    table, x = random_covariates(rng, n + _UNSAMPLED, p or int(rng.integers(5, 21)))
    count, paired = (p or int(rng.integers(2, 7))), 0.3 * bent
    terms = random_terms(rng, x, count, bent, paired)
    choice, course = (standardised(terms @ rng.uniform(0.2, 1, count)) for _ in range(2))
    choice += rng.uniform(0, 0.6) * random_function(rng, x, 2, bent, paired)
    course += rng.uniform(0, 1.0) * random_function(rng, x, 3, bent, paired)
    log_odds = rng.uniform(-1.2, 0.4) + (steering or rng.uniform(0.3, 1.0)) * standardised(choice)
    prognosis = rng.choice([-1, 1]) * rng.uniform(0.5, 1.5) * standardised(course)
    return Population(n, table, x, expit(log_odds), prognosis)


def _trial(rng: np.random.Generator, n: int) -> Population:
    """People are randomised, or in half of the studies whole clinics are."""
    people, chance = _confounded(rng, n), float(rng.choice([0.5, 0.5, 0.33]))
    people.propensity[:] = people.options["propensity"] = chance
    if rng.random() < 0.5:
        count = int(rng.integers(20, 81))
        clinic = _add_place(rng, people, count, "cluster")
        people.prognosis += rng.uniform(0.1, 0.5) * rng.normal(size=count)[clinic]
        people.lottery = ((rng.permutation(count) + 0.5) / count)[clinic]
    return people


def _intricate(rng: np.random.Generator, n: int) -> Population:
    """Six bends, thresholds and interactions, all of which confound in the same direction."""
    x = rng.normal(size=(n + _UNSAMPLED, 15))
    x[:, 1:] += 0.3 * x[:, :-1]
    terms = random_terms(rng, x[:, :14], 6)
    propensity = 0.05 + 0.9 * expit(terms @ rng.uniform(0.1, 0.5, 6))
    table = pd.DataFrame(x).add_prefix("x")
    return Population(n, table, x, propensity, terms @ rng.uniform(0.1, 0.7, 6))


def _kang_schafer(rng: np.random.Generator, n: int) -> Population:
    """Kang and Schafer (2007): both models are linear in four variables, seen only distorted."""
    z = rng.normal(size=(n + _UNSAMPLED, 4))
    a, b, c, d = z.T
    seen = [np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    table = pd.DataFrame(np.column_stack(seen)).add_prefix("x")
    x = np.column_stack([standardised(column) for column in seen])
    propensity = expit(z @ [-1, 0.5, -0.25, -0.1])
    return Population(n, table, x, propensity, 210 + z @ [27.4, 13.7, 13.7, 13.7])


def _no_choice(rng: np.random.Generator, n: int) -> Population:
    """The propensity follows the untreated outcome, and for half it is under 5% or over 95%."""
    people = _confounded(rng, n)
    course = standardised(people.prognosis)
    course -= np.median(course)
    people.propensity = expit(logit(0.95) * course / np.median(abs(course)))
    return people


def _places(rng: np.random.Generator, n: int) -> Population:
    """Places differ in whom they treat and in how people fare, and the two go together."""
    people, role = _confounded(rng, n), str(rng.choice(["cluster", "cluster", "strata", "text"]))
    count = int(np.exp(rng.uniform(np.log(15), np.log(n / 15))))
    place = _add_place(rng, people, count, role)
    habit, other = rng.normal(size=(2, count))[:, place]
    people.propensity = expit(logit(people.propensity) + rng.uniform(0.4, 1.0) * habit)
    people.prognosis += rng.uniform(0.3, 1.0) * (0.8 * habit + 0.6 * other)
    return people


def _survey(rng: np.random.Generator, n: int) -> Population:
    """Weights that follow a covariate, and clusters that differ in outcome but not in uptake."""
    people, count = _confounded(rng, n), int(rng.integers(30, 121))
    area = _add_place(rng, people, count, "cluster")
    people.prognosis += rng.uniform(0.1, 0.5) * rng.normal(size=count)[area]
    people.population_weights = np.exp(0.4 * people.x[:, 0] + 0.3 * rng.normal(size=len(area)))
    people.table["weight"], people.table["stratum"] = people.population_weights, area % 5
    people.options |= {"weights": "weight", "strata": "stratum"}
    return people


def _add_place(rng: np.random.Generator, people: Population, count: int, role: str) -> np.ndarray:
    """Places of unequal size, named by an option or, for the role "text", as a covariate."""
    place = rng.choice(count, len(people.x), p=rng.dirichlet(np.full(count, 4.0)))
    name = "x_place" if role == "text" else "place"
    people.table[name] = np.array([f"p{k}" for k in range(count)])[place]
    people.options |= {} if role == "text" else {role: name}
    return place


def _gaps(rng: np.random.Generator, n: int, was_taken: bool) -> Population:
    """A confounder with gaps, and gaps at random in up to two columns of noise.

    A value that `was_taken` drove treatment and was lost later. Otherwise nobody saw it, and the
    gap itself tells of both treatment and outcome.
    """
    people = _confounded(rng, n)
    size = len(people.x)
    value = standardised(rng.uniform(0, 0.7) * people.x[:, 0] + rng.normal(size=size))
    gap = rng.random(size) < expit(rng.uniform(-2, -0.4) + rng.uniform(0, 0.7) * people.x[:, 1])
    steering = rng.uniform(0.5, 1.1) * (value if was_taken else np.where(gap, -0.7, value))
    people.propensity = expit(0.7 * logit(people.propensity) + steering)
    people.prognosis += rng.uniform(0.5, 1.5) * (value if was_taken else value - 0.7 * gap)
    people.table["x_test"] = np.where(gap, np.nan, 140 + 15 * value)
    for j in range(rng.integers(3)):
        lost = rng.random(size) < rng.uniform(0.05, 0.4)
        people.table[f"x_noise{j}"] = np.where(lost, np.nan, rng.normal(size=size))
    return people


def _lost_outcomes(rng: np.random.Generator, n: int) -> Population:
    people = _confounded(rng, n)
    reasons = standardised(people.prognosis) + random_function(rng, people.x, 2)
    people.recorded = 0.2 + 0.8 * expit(rng.uniform(0.5, 2) + rng.uniform(0.3, 0.8) * reasons)
    return people


FAMILIES: dict[str, Callable[[np.random.Generator, int], Population]] = {
    "linear": lambda rng, n: _confounded(rng, n, bent=0),
    "bent": lambda rng, n: _confounded(rng, n, bent=1),
    "wide": lambda rng, n: _confounded(rng, n, bent=0.2, p=40),
    "trial": _trial,
    "intricate": _intricate,
    "kang_schafer": _kang_schafer,
    "no_choice": _no_choice,
    "lost_outcomes": _lost_outcomes,
    "survey": _survey,
    "places": _places,
    "lost_values": lambda rng, n: _gaps(rng, n, was_taken=True),
    "never_taken": lambda rng, n: _gaps(rng, n, was_taken=False),
}
_AS_PUBLISHED = ("intricate", "kang_schafer")  # a constant effect on an amount, with even noise


def random_study(
    seed: int,
    family: str | None = None,
    n: int | None = None,
    outcome: str | None = None,
    effect: str | None = None,
    spread: float | None = None,
) -> RandomStudy:
    """A study drawn at random. What is not given is drawn too.

    Parameters
    ----------
    seed
        The same seed gives the same study. Successive seeds take the families in turn.
    family
        One of `FAMILIES`.
    n
        The number of people; otherwise 500 to 4,000.
    outcome
        "continuous", "binary", or "skewed" for an amount such as a cost, which may be 0.
    effect
        "constant", "subgroup" (one or two thresholds), "smooth" (a few bends) or "dense" (a
        little of every covariate).
    spread
        The standard deviation of the true effects, in those of the noise; otherwise 0.2 to 0.8.

    Examples
    --------
    >>> study = random_study(0, family="places", n=600, effect="constant")
    >>> len(study.table), study.truth["effect"].nunique()
    (600, 1)
    """
    rng = generator(seed, "kind")
    family = family or list(FAMILIES)[seed % len(FAMILIES)]
    drawn_n, drawn_spread = int(500 * 8 ** rng.random()), rng.uniform(0.2, 0.8)
    drawn = (rng.choice(OUTCOMES, p=[0.55, 0.3, 0.15]), rng.choice(EFFECTS))
    usual = ("continuous", "constant") if family in _AS_PUBLISHED else drawn
    outcome, effect = outcome or str(usual[0]), effect or str(usual[1])
    for given, known in ((family, FAMILIES), (outcome, OUTCOMES), (effect, EFFECTS)):
        if given not in known:
            raise InputError(f"There is no {given!r}. Choose from: {', '.join(known)}.")
    people = FAMILIES[family](generator(seed, "people"), n or drawn_n)
    rng = generator(seed, "effect")
    shape, subgroup = _effect_shape(rng, people.x, effect)
    gain = rng.uniform(-0.6, 0.6) + (drawn_spread if spread is None else spread) * shape
    untreated, gain = _means(rng, outcome, people.prognosis, gain)
    truth = {"effect": gain, "propensity": people.propensity, "untreated": untreated}
    rows = pd.DataFrame(truth | {"subgroup": subgroup}).iloc[: people.n]
    table = _observe(generator(seed, "draws"), people, rows, outcome, family in _AS_PUBLISHED)
    roles = {"treatment": "w", "outcome": "y", "better": "higher", "covariates": "x*"}
    average = float(np.average(gain, weights=people.population_weights))
    return RandomStudy(family, outcome, effect, table, roles | people.options, rows, average)


def _effect_shape(
    rng: np.random.Generator, x: np.ndarray, effect: str
) -> tuple[np.ndarray, np.ndarray]:
    """How the effect varies, standardised, and who is in the planted subgroup."""
    nobody = np.zeros(len(x), bool)
    match effect:
        case "subgroup":
            members = random_subgroup(rng, x)
            return rng.choice([-1, 1]) * standardised(members * 1.0), members
        case "smooth":
            return random_function(rng, x, int(rng.integers(1, 4)), bent=0.7), nobody
        case "dense":
            return standardised(x @ rng.normal(size=x.shape[1])), nobody
    return np.zeros(len(x)), nobody


def _means(
    rng: np.random.Generator, outcome: str, prognosis: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The untreated mean and the effect, on the outcome's scale.

    Room is left for the effect on either side of the mean, so that it keeps its shape.
    """
    if outcome == "continuous":
        return prognosis, gain
    course = (prognosis - prognosis.mean()) / max(1.0, prognosis.std() / 1.5)
    if outcome == "skewed":
        gain = gain.clip(-2, 2)
        return np.exp(0.5 * course.clip(max=4)) - min(gain.min(), 0), gain
    gain = (0.2 * gain).clip(-0.25, 0.25)
    low, high = -min(gain.min(), 0), 1 - max(gain.max(), 0)
    return low + (high - low) * expit(rng.uniform(-2.5, 0) + course), gain


def _observe(
    rng: np.random.Generator, people: Population, truth: pd.DataFrame, outcome: str, is_plain: bool
) -> pd.DataFrame:
    n = people.n
    lottery = rng.random(n) if people.lottery is None else people.lottery[:n]
    w = (lottery < people.propensity[:n]) * 1
    mean = (truth["untreated"] + w * truth["effect"]).to_numpy()
    if outcome == "binary":
        y = (rng.random(n) < mean) * 1.0
    elif outcome == "skewed":
        some = rng.uniform(0.4, 1.2)  # the share with any amount at all
        y = mean * rng.gamma(2, 0.5, n) * (rng.random(n) < some) / min(some, 1)
    else:
        tails, unevenness = (200, 0) if is_plain else (rng.choice([4, 200]), rng.choice([0, 0.3]))
        noise = rng.standard_t(tails, n) * np.sqrt(1 - 2 / tails)
        y = mean + noise * np.exp(unevenness * people.x[:n, 1] - unevenness**2)
    recorded = rng.random(n) < np.broadcast_to(people.recorded, len(people.x))[:n]
    return people.table.iloc[:n].assign(w=w, y=np.where(recorded, y, np.nan))
