"""What would happen under a policy, and whether any rule beats treating everyone alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores, of_arms
from forwhom.adjust.scores import Scores, Target
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import less_bias, romano_wolf
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.policy.tree import action_costs

CURRENT, NO_ONE, EVERYONE, COIN = "Current practice", "Treat no one", "Treat everyone", "Coin flip"
# A gain that rests on fewer people or clusters than this cannot be confirmed.
MIN_PEOPLE, MIN_CLUSTERS = 20, 5


@dataclass(frozen=True)
class Searched:
    """What rules owe to a search of the very people who value them.

    `bias` gives, for a rule's name and an estimate's influence, what picking that rule added to the
    estimate. `choices` counts the forms that a rule could have taken besides. No rule's p-value is
    below the search's own `p_value`, so none is recommended unless the effect is shown to vary.
    """

    p_value: float
    bias: Callable[[str, np.ndarray], float]
    choices: Mapping[str, int]


@dataclass(frozen=True)
class Policy:
    """`value` is the mean outcome, and `shares` say who gets each arm.

    `gain` is over the best choice for everyone, net of costs and signed so that more is better.
    With a budget, `gain_in_budget` is over the best untargeted use of it. A rule has a `p_value`
    for beating every affordable untargeted policy, corrected for the number of rules.
    """

    name: str
    shares: tuple[float, ...]
    value: Estimate
    gain: Estimate
    gain_in_budget: Estimate | None
    affordable: bool
    p_value: float | None = None

    @property
    def share_treated(self) -> float:
        return min(sum(self.shares[1:]), 1.0)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "share_treated": self.share_treated, **vars(self)}


@dataclass(frozen=True, eq=False, repr=False)
class PolicyComparison(Result):
    """`recommended` names the rule to use, if any is confirmed to beat `untargeted`.

    That is the best affordable policy that ignores covariates, and `lead` its gain over the
    `runner_up` among those. `benchmark` is the best choice for everyone, affordable or not.
    """

    policies: tuple[Policy, ...]
    benchmark: str
    untargeted: str
    runner_up: str
    lead: Estimate
    recommended: str | None
    benefit_sign: int
    costs: tuple[float, ...]
    budget: float | None

    @property
    def has_clear_lead(self) -> bool:
        return self.lead.lower > 0

    def __getitem__(self, name: str) -> Policy:
        return {policy.name: policy for policy in self.policies}[name]

    def to_frame(self) -> pd.DataFrame:
        policies = {policy.name: policy for policy in self.policies}
        table = pd.DataFrame({"share_treated": {k: p.share_treated for k, p in policies.items()}})
        for kind in ("value", "gain", "gain_in_budget")[: 3 if self.budget else 2]:
            found = estimates_frame({k: getattr(p, kind) for k, p in policies.items()})
            table[[kind, f"{kind}_lower", f"{kind}_upper"]] = found[["estimate", "lower", "upper"]]
        return table.assign(corrected_p=np.array([p.p_value for p in self.policies], float))


@serial_blas()
def compare_policies(
    scores: Scores,
    rules: Mapping[str, Any],
    better: Literal["lower", "higher"],
    *,
    arms: tuple[str, ...] = (),
    cost: Any = 0.0,
    budget: float | None = None,
    alpha: float = ALPHA,
    seed: int = 0,
    searched: Searched | None = None,
) -> PolicyComparison:
    """Value each rule beside current practice and the policies that ignore covariates.

    A rule gives each person an arm's position, or a chance of each arm, and must owe nothing to
    these people's outcomes. List the simplest first: a later one must be clearly better to win.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    rules : dict
        The rules, by name.
    better : {"lower", "higher"}
        Which way the outcome is better. For a time to event it speaks of the event, as in
        `analyze`.
    arms : tuple of str, optional
        The arms' names.
    cost : float or list of float, default 0.0
        The cost of treating in the outcome's units, or one for each arm.
    budget : float, optional
        The largest share of people to treat.
    alpha : float, default 0.05
        The chance of a false alarm that is allowed.
    seed : int, default 0
        The same seed gives the same numbers.
    searched : Searched, optional
        The search that found the rules, where it read these same people.

    Returns
    -------
    PolicyComparison
        Each rule's value and paired gain, and the one `recommended`, if any.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> found = fw.compare_policies(scores, {"high x0": X["x0"] > 0.5}, better="higher")
    """
    check_row_order(scores=scores, rules=rules)
    scores = of_arms(scores)
    benefit_sign = scores.benefit_sign(better)
    design, costs = scores.design, action_costs(cost, scores.n_arms)
    constants, lotteries = _untargeted(arms or tuple(map(str, range(scores.n_arms))), budget)
    coin = np.full(scores.n_arms, 1 / scores.n_arms)
    standard = {CURRENT: scores.received, **constants, COIN: coin[None], **lotteries}
    if taken := [name for name in rules if name in standard]:
        raise InputError(f"The name {taken[0]!r} is taken. Give the rule another.")
    outcomes, shares, rewards = {}, {}, {}
    for name, given in {**standard, **rules}.items():
        chances = as_chances(given, scores, name)
        outcomes[name] = (
            scores.outcome if name == CURRENT else (chances * scores.values).sum(axis=1)
        )
        shares[name] = tuple(np.average(chances, axis=0, weights=design.weights).tolist())
        rewards[name] = benefit_sign * outcomes[name] - (chances * costs).sum(axis=1)

    def ranked(names: Any) -> list[str]:
        return sorted(names, key=lambda name: -np.mean(design.weights * rewards[name]))

    def gain(name: str, over: str) -> Estimate:
        if name in constants | lotteries and over in constants | lotteries:
            moved = (standard[name] - standard[over])[0]
            if np.count_nonzero(moved) == 2:
                return untargeted_gain(scores, moved, benefit_sign, costs)
        difference = rewards[name] - rewards[over]
        # Only people whom two policies treat differently say anything about their difference.
        return _mean(design, difference, difference != 0, name, searched)

    benchmark, rivals = (
        ranked(constants)[0],
        ranked([NO_ONE, *lotteries] if lotteries else constants),
    )
    policies = {
        name: Policy(
            name,
            shares[name],
            _mean(design, outcomes[name], None, name, searched).within(*scores.bounds),
            gain(name, benchmark),
            gain(name, rivals[0]) if lotteries else None,
            sum(shares[name][1:]) <= (budget or 1) + 1e-9,
        )
        for name in outcomes
    }
    # A rule must beat every rival, since the data may be wrong about which of them is best.
    tests = [
        _beats(design, {n: (rewards[n] - rewards[r], gain(n, r)) for n in rules}, seed, searched)
        for r in rivals
    ]
    p_values = dict(zip(rules, np.max(tests, axis=0).tolist(), strict=True))
    confirmed = [name for name, p in p_values.items() if p < alpha and policies[name].affordable]
    recommended = None
    for name in confirmed:
        if recommended is None or gain(name, recommended).lower > 0:
            recommended = name
    return PolicyComparison(
        tuple(replace(policy, p_value=p_values.get(name)) for name, policy in policies.items()),
        benchmark,
        rivals[0],
        rivals[1],
        gain(*rivals[:2]),
        recommended,
        benefit_sign,
        tuple(costs.tolist()),
        budget if lotteries else None,
    )


def untargeted_gain(
    scores: ArmScores, moved: np.ndarray, benefit_sign: int, costs: Any, target: Target = "all"
) -> Estimate:
    """Of moving people at random from one arm to another. `moved` is each arm's change of share.

    That is the average effect, so it takes the average's interval, which allows for a thin arm.
    """
    reference, arm = np.flatnonzero(moved).tolist()
    contrast = scores.contrast(arm, reference)
    effect = contrast.average(target).scaled(benefit_sign * moved[arm])
    net = effect.estimate - moved @ costs
    return Estimate.from_se(net, effect.se, contrast.degrees_of_freedom())


def as_chances(rule: Any, scores: ArmScores, name: str) -> np.ndarray:
    """People by arms, from arms' positions or from chances. With two arms, one chance will do."""
    shape = (len(scores), scores.n_arms)
    given = pd.to_numeric(np.ravel(rule), errors="coerce").astype(float).reshape(np.shape(rule))
    if given.shape == shape[:1]:
        two = scores.n_arms == 2
        given = (
            np.column_stack([1 - given, given]) if two else given[:, None] == np.arange(shape[1])
        )
    if given.shape not in (shape, (1, shape[1])) or not (
        (given >= 0).all() and np.allclose(given.sum(axis=1), 1)
    ):
        raise InputError(
            f"{name!r} must give each of {shape[0]:,} people an arm from 0 to {shape[1] - 1}, "
            "or a chance of each arm, with no gaps."
        )
    return np.broadcast_to(given, shape)


def _untargeted(arms: tuple[str, ...], budget: float | None) -> tuple[dict[str, np.ndarray], ...]:
    """One arm for everyone; and under a budget, each treatment given out by lot."""
    each = np.eye(len(arms))[:, None]
    tails = {k: f": {arm}" if len(arms) > 2 else "" for k, arm in enumerate(arms) if k}
    constants = {NO_ONE: each[0], **{EVERYONE + tail: each[k] for k, tail in tails.items()}}
    if budget is None or budget == 1:
        return constants, {}
    lots = {k: (1 - budget) * each[0] + budget * each[k] for k in tails}
    return constants, {f"Lottery within the budget{tails[k]}": lot for k, lot in lots.items()}


def _mean(
    design: Design,
    values: np.ndarray,
    where: np.ndarray | None,
    name: str,
    searched: Searched | None,
) -> Estimate:
    mean, influence = design.linearize(values)
    se, bias = (
        np.sqrt(design.covariance(influence)[0, 0]),
        searched and searched.bias(name, influence),
    )
    return less_bias(mean, se, bias or 0.0, design.degrees_of_freedom(where))


def _beats(
    design: Design,
    gains: Mapping[str, tuple[np.ndarray, Estimate]],
    seed: int,
    searched: Searched | None,
) -> np.ndarray:
    """Corrected p-values for gains above zero, at least doubled to agree with 95% intervals."""
    if not gains:
        return np.empty(0)
    raw = [
        gain.p_above_zero()
        if np.count_nonzero(each) >= MIN_PEOPLE and design.count_clusters(each != 0) >= MIN_CLUSTERS
        else 1.0
        for each, gain in gains.values()
    ]
    if searched:
        tries = max(len(gains), 2) * np.array([searched.choices.get(name, 1) for name in gains])
        return np.clip(tries * raw, searched.p_value, 1.0)
    influences = [design.linearize(each)[1] for each, _ in gains.values()]
    covariance = design.covariance(np.transpose(influences))
    return np.minimum(2 * romano_wolf(raw, covariance, seed, one_sided=True), 1.0)
