"""What any run can report. A family of envs adds its own."""

from servicezoo_core.family import families
from servicezoo_core.scores import Metric

METRICS = {
    "deviation": Metric("deviation", ".2%", "(optimum - quality) / |optimum| of the last greedy policy"),
    "late_deviation": Metric("late deviation", ".2%", "mean deviation over the second half of the run"),
    "normalized": Metric(
        "normalized", ".3f", "(quality - random) / (optimum - random): 0 for random play, 1 at the optimum"
    ),
    "late_normalized": Metric(
        "late normalized", ".3f", "mean normalized score over the second half of the run"
    ),
    "best_rule": Metric("best rule", ".3f", "the normalized score of the env's best rule baseline"),
    "quality": Metric("quality", ".3f", "the last greedy policy's score, in the env's own measure"),
    "optimum": Metric("optimum", ".3f", "the best possible quality, unless marked as not exact"),
    "random": Metric("random", ".3f", "the quality of uniformly random legal play"),
    "greedy_return": Metric(
        "greedy return", ".2f", "undiscounted return, as a mean over agents, on an env with no known optimum"
    ),
    "vs_random": Metric(
        "against random", ".2f", "a player's return when the others play at random, as a mean over players"
    ),
    "regret": Metric(
        "regret", ",.0f", "the greedy policy's shortfall from each moment's optimum, summed over episodes"
    ),
    "online_regret": Metric(
        "online regret", ",.0f", "the same for the returns earned while exploring; one agent only"
    ),
    "online_return": Metric(
        "online return", ".2f", "discounted return while exploring, over the last tenth of the episodes"
    ),
    "episodes_to_converge": Metric(
        "episodes to converge",
        ",.0f",
        "in the runs that converged: the first count at which the mean online returns of the last two "
        "fifths so far differ, one standard error included, by at most 5% of the rise since the start",
    ),
    "converged": Metric("converged", ".0%", "the share of runs whose return while exploring levelled off"),
    "episodes": Metric("episodes", ",.0f", "played in training"),
    "steps": Metric("env steps", ",.0f", "taken in training, summed over the envs of a batch"),
    "invocations": Metric("invocations", ",.0f", "actions taken in training by agents that were not waiting"),
    "messages": Metric("messages", ",.0f", "actions that one agent told another for fictitious play"),
    "cpu_seconds": Metric("CPU seconds", ".1f", "for the whole run; the one figure that does not repeat"),
}
SUMS = ("regret", "online_regret")  # over the budget, so they compare only at equal budgets
# The time until something happens, and the share of cases in which it did.
WAITS = {"episodes_to_converge": "converged", "recovery_time": "recovered"}


def known_metrics() -> dict[str, Metric]:
    """`METRICS`, and those of the families imported so far."""
    return METRICS | {name: metric for family in families() for name, metric in family.metrics.items()}
