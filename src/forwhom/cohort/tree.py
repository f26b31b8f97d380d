"""A small tree of readable conditions, which sorts people into leaves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from forwhom.cohort.rules import Condition, Rule
from forwhom.data.features import Features


@dataclass(frozen=True)
class Node:
    """A leaf, or two `children` and the `conditions` that lead to them.

    `size` counts the rows it was fitted on. In a policy, a leaf's `action` is what its people get.
    """

    size: int
    action: int = 0
    conditions: tuple[Condition, ...] = ()
    children: tuple[Node, ...] = ()

    @classmethod
    def join(cls, conditions: tuple[Condition, ...], left: Node, right: Node) -> Node:
        """Two parts of a policy under a split, unless the split changes no one's action."""
        if not left.size or not right.size:
            return left if left.size else right
        if not left.children and not right.children and left.action == right.action:
            return cls(left.size + right.size, left.action)
        return cls(left.size + right.size, 0, conditions, (left, right))

    @property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children), default=0)

    def walk(self, rule: Rule | None = None) -> Iterator[tuple[Rule, Node]]:
        """Every node, parents first, with the rule that leads to it."""
        rule = rule or Rule()
        yield rule, self
        for condition, child in zip(self.conditions, self.children, strict=True):
            yield from child.walk(rule & condition)

    def leaves(self) -> list[tuple[Rule, Node]]:
        return [(rule, node) for rule, node in self.walk() if not node.children]

    def goes_left(self, features: Features) -> np.ndarray:
        """A gap or a level that the tree never met goes the way that most people went."""
        if self.children[0].size >= self.children[1].size:
            return ~self.conditions[1].mask(features)
        return self.conditions[0].mask(features)

    def assign(self, features: Features) -> np.ndarray:
        """Each row's position among `leaves()`."""
        if not self.children:
            return np.zeros(len(features), np.intp)
        left, right = (child.assign(features) for child in self.children)
        return np.where(self.goes_left(features), left, right + len(self.children[0].leaves()))

    def actions(self, features: Features) -> np.ndarray:
        return np.array([leaf.action for _, leaf in self.leaves()])[self.assign(features)]
