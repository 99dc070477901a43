"""The one shape of score that every family's `evaluate` returns, and its arithmetic."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from servicezoo_core.game import Game
from servicezoo_core.io.display import html_table

_ROUNDING = 1e-12


def deviation(quality: float, optimum: float) -> float:
    """The composition paper's D, as a fraction. It is undefined, so NaN, at an optimum of 0."""
    if abs(optimum) < _ROUNDING:
        return math.nan
    shortfall = (optimum - quality) / abs(optimum)
    return 0.0 if abs(shortfall) < _ROUNDING else shortfall


def normalized(quality: float, optimum: float, random: float) -> float:
    """0 for random play and 1 at the optimum. It is NaN where random play is optimal."""
    if not optimum - random > _ROUNDING:
        return math.nan
    return 1.0 if abs(optimum - quality) < _ROUNDING else (quality - random) / (optimum - random)


def standard_error(samples: ArrayLike) -> float:
    """Of the mean of [case, repeat] or [repeat]. Only repeats differ by chance, so one gives NaN."""
    table = np.atleast_2d(samples)
    if table.shape[1] < 2:
        return math.nan
    if np.ptp(table, axis=1).max() < _ROUNDING:
        return 0.0
    return math.sqrt(table.var(axis=1, ddof=1).mean() / table.size)


class Metric(NamedTuple):
    """How a report shows one of a score's numbers."""

    label: str
    format: str
    meaning: str


class Table(NamedTuple):
    """For a terminal, a notebook or a CSV file."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


class RuleScore(NamedTuple):
    """What a rule baseline reaches."""

    name: str
    quality: float
    normalized: float


class Solution(Protocol):
    """What every family's solver returns."""

    @property
    def quality(self) -> Any:
        """The optimum; an upper bound on it unless `exact`."""

    @property
    def exact(self) -> bool:
        """Whether `policy` is proven to reach `quality`."""

    @property
    def policy(self) -> Any:
        """The best policy found."""


class _Baselines(Protocol):
    def is_stationary(self, game: Any) -> bool: ...
    def random_quality(self, game: Any, episode: int) -> float: ...
    def rule_qualities(self, game: Any, episode: int) -> dict[str, float]: ...


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Score:
    """What `evaluate` measured. Each family adds fields of its own.

    The baselines (`random`, `normalized`, `rules` and `best_rule`) are worked out when first read.

    Attributes:
        quality: The policy's expected result, in the family's own measure. On a pool, the mean.
        stderr: Its standard error: 0 if the episodes on each problem agreed, NaN from one episode each.
        optimum: The best possible quality; an upper bound on it unless `exact`.
        exact: Whether `optimum` is proven to be reachable and unbeatable.
        episode: The moment of the problem's clock that was scored.
    """

    quality: float
    stderr: float
    optimum: float
    exact: bool
    episode: int = 0
    game: Game = dataclasses.field(compare=False)
    family: _Baselines = dataclasses.field(compare=False)

    def _remembered(self, work: Callable[[Any, int], Any]) -> Any:
        episode = 0 if self.family.is_stationary(self.game) else self.episode
        key = work.__name__, episode, self.game.max_cycles
        if key not in self.game.memo:
            self.game.memo[key] = work(self.game, episode)
        return self.game.memo[key]

    @property
    def deviation(self) -> float:
        """(optimum - quality) / |optimum|, the composition paper's D."""
        return deviation(self.quality, self.optimum)

    @property
    def random(self) -> float:
        """The quality of choosing uniformly among the legal actions."""
        return self._remembered(self.family.random_quality)

    @property
    def normalized(self) -> float:
        """(quality - random) / (optimum - random), which compares across tasks."""
        return normalized(self.quality, self.optimum, self.random)

    @property
    def rules(self) -> dict[str, RuleScore]:
        """The family's rule baselines, which see only what an agent sees."""
        return {
            name: RuleScore(name, quality, normalized(quality, self.optimum, self.random))
            for name, quality in self._remembered(self.family.rule_qualities).items()
        }

    @property
    def best_rule(self) -> RuleScore | None:
        """The best of `rules`, or None if no rule applies to this env."""
        return max(self.rules.values(), key=lambda rule: rule.quality, default=None)

    def metrics(self) -> dict[str, float]:
        """The numbers that a sweep records. A family names its own in `Family.metrics`."""
        return {
            name: getattr(self, name) for name in ("normalized", "deviation", "quality", "optimum", "random")
        }

    def details(self) -> dict[str, Any]:
        """What `servicezoo compose --json` adds for this family, as JSON values."""
        return {}

    def baselines(self) -> dict[str, float]:
        """The qualities that `table` shows beside the policy's, by label."""
        rule = self.best_rule
        return ({} if rule is None else {f"best rule: {rule.name}": rule.quality}) | {"random": self.random}

    def table(self, name: str = "policy") -> tuple[list[str], list[list[Any]]]:
        """A header, and a row each for the optimum, the policy (called `name`) and the baselines."""
        qualities = {"optimum" if self.exact else "upper bound": self.optimum, name: self.quality}
        rows = [
            [
                label,
                one,
                f"{deviation(one, self.optimum):.2%}",
                f"{normalized(one, self.optimum, self.random):.3f}",
            ]
            for label, one in (qualities | self.baselines()).items()
        ]
        return ["", "quality", "deviation", "normalized"], rows

    def tables(self) -> list[Table]:
        """What the policy did, such as its composition. A command saves the first as CSV."""
        return []

    def notes(self) -> list[str]:
        """Sentences that a reader of the numbers needs, such as that some episodes did not finish."""
        return []

    def figures(self) -> dict[str, Callable[[], Any]]:
        """Functions that each draw a Matplotlib figure of what the policy did, by file stem."""
        return {}

    def __repr__(self) -> str:
        bound = "optimum" if self.exact else "upper_bound"
        numbers = f"quality={self.quality:.4g}, stderr={self.stderr:.2g}, {bound}={self.optimum:.4g}"
        return f"{type(self).__name__}({numbers}, deviation={self.deviation:.2%})"

    def __str__(self) -> str:
        rule = self.best_rule
        beside = "" if rule is None else f"; the best rule, {rule.name}, scores {rule.normalized:.3f}"
        return f"{self!r}: normalized {self.normalized:.3f}{beside}"

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in [Table("Score", *self.table()), *self.tables()])
