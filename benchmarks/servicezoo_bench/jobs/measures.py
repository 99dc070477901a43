"""A finished run's metrics and curve."""

import numpy as np

import agents
from servicezoo_bench.jobs.scorers import FamilyScorer, Scores
from servicezoo_bench.jobs.trainers import Trainer


def _returns(trainer: Trainer) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's return and discounted return. They are means over agents, so rivals have none."""
    both = np.concatenate(trainer.budget.returns)[: 0 if trainer.scorer.competitive else None]
    return both[:, 0], both[:, 1]


def curve(trainer: Trainer) -> list[Scores]:
    """A row for each evaluation."""
    discounted, rows = _returns(trainer)[1], []
    ends = np.cumsum([0, *map(len, trainer.budget.returns)])
    span = max(len(discounted) // max(len(trainer.points) - 1, 1), 1)
    for used, finished, scores in trainer.points:
        lately = discounted[max(ends[finished] - span, 0) : ends[finished]]
        rows.append(used | scores | ({"online_return": float(lately.mean())} if len(lately) else {}))
    return rows


def _against_optimum(trainer: Trainer, scorer: FamilyScorer, returns: np.ndarray) -> Scores:
    # The scores along the way are a stratified sample of the run's moments, and the last is not of it.
    along = [point.scores for point in trainer.points[:-1]]
    if not along and trainer.budget.used["steps"]:
        return {}  # a batched learner that reported nothing
    later = list(zip(trainer.marks, trainer.points[:-1], strict=False))[len(along) // 2 :]
    if any(point.used[trainer.budget.unit] - mark > trainer.patience for mark, point in later):
        return {}  # a later policy would stand for the earlier ones, and flatter the run
    along = along or [trainer.points[-1].scores]
    metrics = {
        f"late_{name}": float(np.mean([one[name] for one in along[len(along) // 2 :]]))
        for name in ("deviation", "normalized")
    }
    optimum, quality = (float(np.mean([one[name] for one in along])) for name in ("optimum", "quality"))
    if trainer.budget.unit == "episodes":  # sums over unequal numbers of episodes would not compare
        metrics["regret"] = trainer.budget.limit * (optimum - quality)
        if len(returns) and scorer.env is trainer.env and scorer.family.return_is_quality(scorer.game):
            metrics["online_regret"] = trainer.budget.limit * (optimum - float(returns.mean()))
    return metrics


def metrics(trainer: Trainer) -> Scores:
    """The last scores, and what the whole run shows."""
    scorer, budget, (returns, discounted) = trainer.scorer, trainer.budget, _returns(trainer)
    found = trainer.points[-1].scores | scorer.overall()
    if isinstance(scorer, FamilyScorer):
        found |= _against_optimum(trainer, scorer, returns)
    if len(returns):
        settled = agents.convergence_episode(discounted)
        found["online_return"] = float(discounted[-max(len(discounted) // 10, 1) :].mean())
        found |= {"converged": float(settled is not None), "episodes_to_converge": settled or np.nan}
    if budget.used["steps"]:
        found |= budget.used | {"messages": budget.messages}
    return found
