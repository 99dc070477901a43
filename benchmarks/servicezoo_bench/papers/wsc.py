"""The claims of Wang et al. (ICSOC 2014), Section 5.2, judged on the runs of specs/wsc.toml."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import pandas

from servicezoo_bench.papers.verdicts import Rule, above, below, incomparable, judge, within
from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Entry, Table
from servicezoo_bench.sweep.results import Results

FORMS = {"factored": "Multi-Sarsa, factored", "joint": "Multi-Sarsa, joint"}
SARSA, Q = "Single Sarsa", "Single Q"
LEARNERS, SERVICES, NODES = "Fig. 3a: learners", "Fig. 3b: services", "Fig. 4a: nodes"
AGENTS, FLUCTUATION = "Fig. 4b: agents", "Fig. 5: fluctuation"
CALM = "fluctuation=0.0"
RETURN, TIME = "online_return", "episodes_to_converge"
CLOSE = 0.125  # the paper calls 4,500 episodes "slower" than 4,000
SAME_LEVEL = 0.05

Runs: TypeAlias = pandas.DataFrame  # one env's and learner's, indexed by seed
Values: TypeAlias = pandas.Series  # a number for each seed


class Evidence:
    """The runs of one form of Multi-Sarsa, and of the single agents."""

    def __init__(self, results: Results, learner: str) -> None:
        self._results, self._learner = results, learner

    def team(self, experiment: str = LEARNERS, env: str | None = None) -> Runs:
        return self._results.select(experiment, env, self._learner)

    def single(self, learner: str) -> Runs:
        return self._results.select(LEARNERS, learner=learner)

    def share_converged(self, experiment: str, but: str | None = None) -> Values:
        """Over an experiment's envs. A run that was stopped before the other form converged says nothing."""
        runs = self._results.select(experiment)
        runs = runs[runs["env"] != but].set_index("env", append=True)
        own, converged = runs[runs["learner"] == self._learner], runs[runs["converged"] == 1]
        needed = converged[TIME].groupby(["seed", "env"]).min().reindex(own.index).fillna(0)
        return own["converged"].where(own["episodes"] >= needed).unstack().mean(axis=1, skipna=False)

    def services(self, count: int) -> Runs:
        return self.team(SERVICES, f"n_services={count}")

    def nodes(self, count: int) -> Runs:
        return self.team(NODES, f"n_states={count}")

    def agents(self, count: int) -> Runs:
        return self.team(AGENTS, f"n_agents={count}")


def _time_or_length(runs: Runs) -> Runs:
    return runs.assign(**{TIME: runs[TIME].fillna(runs["episodes"])})


def ratio(first: Runs, second: Runs, metric: str) -> Values:
    return first[metric] / second[metric]


def slower(first: Runs, second: Runs) -> Values:
    """The ratio of episodes to converge, where a run that did not converge counts as its whole length.

    That bounds the ratio only if the other run converged sooner. A seed on which it did not is left
    out, and if most are, there is nothing to compare.
    """
    one, other = _time_or_length(first).align(_time_or_length(second), join="inner", axis=0)
    earlier_converged = one["converged"].where(one[TIME] < other[TIME], other["converged"]) == 1
    known = earlier_converged | ((one[TIME] == other[TIME]) & (one["converged"] == 1))
    return ratio(one, other, TIME)[known & (known.mean() > 0.5)]


def as_soon(first: Runs, second: Runs) -> Values:
    """A run that did not converge gives only a bound, which can show a gap but never that there is none."""
    ratios = slower(first, second)
    is_exact = first["converged"].all() and second["converged"].all()
    return ratios if is_exact or abs(ratios.mean() - 1) > CLOSE else ratios.iloc[:0]


def level_kept(evidence: Evidence) -> Values:
    runs = evidence.team(FLUCTUATION)
    calm = runs["env"] == CALM
    return runs.loc[~calm, RETURN].groupby("seed").min() / runs.loc[calm, RETURN]


class Claim(NamedTuple):
    claim: str
    paper: str
    measure: str
    values: Callable[[Evidence], Values]
    rule: Rule = above(1)
    style: str = ".2f"
    about_team: bool = True


CLAIMS = [
    Claim(
        "Multi-Sarsa earns more than single Sarsa",
        "17.2 / 15.7 = 1.10",
        "ratio of online returns, Eq. 6's team sum",
        lambda e: ratio(e.team(), e.single(SARSA), RETURN),
    ),
    Claim(
        "... and finds a better composition (our check)",
        "not given",
        "Sarsa's deviation less Multi-Sarsa's",
        lambda e: e.single(SARSA)["deviation"] - e.team()["deviation"],
        above(0),
        "+.2%",
    ),
    Claim(
        "Multi-Sarsa converges sooner than single Sarsa",
        "4,500 / 4,000 = 1.13",
        "episodes to converge, Sarsa / Multi-Sarsa",
        lambda e: slower(e.single(SARSA), e.team()),
    ),
    Claim(
        "Multi-Sarsa converges about as soon as single Q",
        "3,900 / 4,000 = 0.98",
        "episodes to converge, Q / Multi-Sarsa",
        lambda e: as_soon(e.single(Q), e.team()),
        within(1 - CLOSE, 1 + CLOSE),
    ),
    Claim(
        "Single Sarsa earns more than single Q",
        "in words",
        "ratio of online returns",
        lambda e: ratio(e.single(SARSA), e.single(Q), RETURN),
        about_team=False,
    ),
    Claim(
        "Single Q converges sooner than single Sarsa",
        "4,500 / 3,900 = 1.15",
        "episodes to converge, Sarsa / Q",
        lambda e: slower(e.single(SARSA), e.single(Q)),
        about_team=False,
    ),
    Claim(
        "More services postpone convergence",
        "4,700 / 4,200 = 1.12",
        "episodes to converge, 4,000 / 2,000 services",
        lambda e: slower(e.services(4000), e.services(2000)),
    ),
    Claim(
        "It converges with any number of services",
        "always",
        "share of runs that converge",
        lambda e: e.share_converged(SERVICES),
        above(0.8),
    ),
    Claim(
        "More nodes postpone convergence",
        "4,500 / 4,100 = 1.10",
        "episodes to converge, 400 / 200 nodes",
        lambda e: slower(e.nodes(400), e.nodes(200)),
    ),
    Claim(
        "More nodes give a higher return",
        "61.7 / 33.8 = 1.83",
        "ratio of online returns, 400 / 200 nodes",
        lambda e: ratio(e.nodes(400), e.nodes(200), RETURN),
        incomparable("no rule, as a return discounted by 0.9 cannot grow as the paper's does"),
    ),
    Claim(
        "More nodes raise the deviation",
        "22.88% - 17.17% = +5.71%",
        "deviation at 400 nodes less that at 300",
        lambda e: e.nodes(400)["deviation"] - e.nodes(300)["deviation"],
        above(0),
        "+.2%",
    ),
    Claim(
        "The deviation at 400 nodes",
        "22.88%",
        "deviation",
        lambda e: e.nodes(400)["deviation"],
        incomparable("no rule, as it depends on weights and graphs that the paper does not give"),
        ".2%",
    ),
    Claim(
        "12 agents earn more than 4",
        "in words",
        "ratio of online returns, Eq. 6's team sum",
        lambda e: ratio(e.agents(12), e.agents(4), RETURN),
    ),
    Claim(
        "... because they explore more (our check)",
        "in words",
        "deviation with 4 agents less that with 12",
        lambda e: e.agents(4)["deviation"] - e.agents(12)["deviation"],
        above(0),
        "+.2%",
    ),
    Claim(
        "16 agents earn no more than 12",
        "in words",
        "ratio of online returns, Eq. 6's team sum",
        lambda e: ratio(e.agents(16), e.agents(12), RETURN),
        below(1 + SAME_LEVEL),
    ),
    Claim(
        "More agents send more messages",
        "in words",
        "ratio of messages, 16 / 4 agents",
        lambda e: ratio(e.agents(16), e.agents(4), "messages"),
        style=".1f",
    ),
    Claim(
        "It converges under any fluctuation",
        "always",
        "share of disturbed runs that converge",
        lambda e: e.share_converged(FLUCTUATION, but=CALM),
        above(0.8),
    ),
    Claim(
        "Fluctuation changes only the time to converge",
        "in words",
        "online return, the lowest disturbed / undisturbed",
        level_kept,
        within(1 - SAME_LEVEL, 1 + SAME_LEVEL),
    ),
]

ABOUT = (
    "The paper ranks learners by online discounted return and by episodes to converge, so these verdicts do. "
    "Its graphs, weights and convergence rule are unpublished, so only ratios and directions are compared, "
    "seed by seed. A claim holds if the whole interval meets its rule. A run that did not converge counts "
    "as its whole length, which understates the gap; where neither side converged, or a run was stopped "
    "before the other form converged, there is nothing to compare. A team's return is a sum that a larger "
    "team wins without learning anything, so those claims come with a check of ours."
)


def _values(claim: Claim, evidence: Evidence) -> Values:
    try:
        return claim.values(evidence)
    except (KeyError, ValueError):
        return pandas.Series()  # its runs failed, or a user's copy of the spec leaves them out


def sections(results: Results) -> list[Section]:
    rows = []
    for claim in CLAIMS:
        row: list[Entry] = [claim.claim, claim.paper, f"{claim.measure}; {claim.rule.text}"]
        for learner in FORMS.values():
            row += judge(_values(claim, Evidence(results, learner)), claim.rule, claim.style)
        rows.append(row if claim.about_team else [*row[:5], "", ""])
    forms = [title for form in FORMS for title in (form, f"verdict, {form}")]
    return [
        Section(
            "The paper's claims",
            ABOUT,
            [Table("claims", ["claim", "paper", "measure; rule", *forms], rows, essential=(0, 3, 4, 6))],
        )
    ]
