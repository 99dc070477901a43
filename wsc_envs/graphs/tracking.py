"""How well a learner follows a moving optimum, from the scores taken during its training."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from servicezoo_core.checks import number
from servicezoo_core.scores import Score
from wsc_envs.graphs.problem import Problem


def _check_run(scores: Sequence[Score]) -> None:
    for earlier, later in itertools.pairwise(scores):
        if later.episode <= earlier.episode:
            raise ValueError(
                f"the scores of a run are of ever later episodes, but one of episode {later.episode:,} "
                f"follows one of episode {earlier.episode:,}. Pass each its moment: evaluate(..., episode=N)."
            )
    games = {game for score in scores if (game := getattr(score, "game", None))}
    if len(games) > 1 and len({game.fingerprint() for game in games}) > 1:
        raise ValueError("these scores are of different envs, so they are not those of one run")


def dynamic_regret(scores: Sequence[Score]) -> float:
    """The shortfall from each moment's optimum, summed over episodes.

    Each score stands for the episodes since the score before it, and the first for no more than the
    second does, since a run may have been resumed. Score often enough to catch what follows each change.

    Args:
        scores: Two or more of one run, each of a later episode than the one before.

    Returns:
        The regret, in units of quality. It is an upper bound unless the scores are `exact`.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/dynamic-v0")
        >>> stale = wsc_envs.solve(env.game.problem).policy
        >>> dynamic_regret([wsc_envs.evaluate(stale, env, episode=k) for k in (0, 500, 1000)]) > 0
        True
    """
    if len(scores) < 2:
        raise ValueError("dynamic regret needs two or more scores of one run")
    _check_run(scores)
    episodes = np.diff([-1, *(score.episode for score in scores)])
    episodes[0] = episodes[:2].min()
    return float(episodes @ [score.optimum - score.quality for score in scores])


def recovery_times(scores: Sequence[Score], problem: Problem, tolerance: float = 0.01) -> dict[int, float]:
    """For each sudden change, the episodes until the deviation is back to what it was.

    The times are as fine as the scores are frequent. A change without a score on each side is left out.

    Args:
        scores: Those of one run, each of a later episode than the one before.
        problem: The problem that they were taken on.
        tolerance: How far above its last value before the change the deviation may stay.

    Returns:
        By the episode of the change. Infinity if the next change, or the last score, comes first.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> env = pettingzoo.make("parallel", "wsc/dynamic-v0")
        >>> stale = wsc_envs.solve(env.game.problem).policy
        >>> scores = [wsc_envs.evaluate(stale, env, episode=k) for k in (0, 500, 900)]
        >>> recovery_times(scores, env.game.problem)
        {500: inf}
    """
    tolerance = number("tolerance", tolerance, 0)
    if not scores:
        return {}
    _check_run(scores)
    end = scores[-1].episode + 1
    changes = problem.scenario.sudden_changes(end)
    game = getattr(scores[0], "game", None)
    if game is not None and game.scenario.sudden_changes(end) != changes:
        raise ValueError("these scores were taken on another problem: pass env.unwrapped.game.problem")
    if changes and any(math.isnan(score.deviation) for score in scores):
        raise ValueError("recovery is judged by the deviation, which an optimum of 0 leaves undefined")
    times = {}
    for change, following in zip(changes, [*changes[1:], math.inf], strict=False):
        before = [score for score in scores if score.episode < change]
        after = [score for score in scores if change <= score.episode < following]
        if before and after:
            back = (score.episode for score in after if score.deviation <= before[-1].deviation + tolerance)
            times[change] = next(back, math.inf) - change
    return times
