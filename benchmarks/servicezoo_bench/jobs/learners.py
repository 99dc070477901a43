"""From a learner's name in a spec to what trains it."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

import agents
from servicezoo_bench.jobs.batched import BATCH_SETTINGS, check_batched, train_on_batch
from servicezoo_bench.jobs.budget import BudgetSpent, uncounted
from servicezoo_bench.jobs.envs import check_keywords, game_in, has_parameter
from servicezoo_bench.jobs.job import FACTORY, Job, imported
from servicezoo_bench.jobs.market import MARKET_EXPERIMENT, MarketExperiment
from servicezoo_bench.jobs.trainers import BaselineTrainer, Trainer, train_on_dicts
from servicezoo_core.checks import choice
from servicezoo_core.family import families

DEEP_LEARNERS = {"ippo": "agents.deep:IPPO", "mappo": "agents.deep:MAPPO"}
SB3_LEARNERS = ("ppo", "a2c", "dqn", "sac", "td3")
TEAM, OTHERS = "team", "others"
ABOUT = {
    "ippo": "PPO with one network for the team, and a critic on each agent's own observation",
    "mappo": "The same with a critic on the global state",
    **{name: f"Stable-Baselines3's {name.upper()}" for name in SB3_LEARNERS},
    TEAM: "A different learner or a checkpoint for each agent",
    MARKET_EXPERIMENT: "The market paper's whole experiment as one run",
}
_OURS = (*agents.LEARNERS, *DEEP_LEARNERS, TEAM)
_MEMBER_KEYS = ("use", "settings", "checkpoint")


def _optional(name: str) -> Any:
    """`module:name` of a module that loads torch, which is slow and optional."""
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None


def team_members(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A team's settings, with each agent's as a table."""
    members = {agent: one if isinstance(one, dict) else {"use": one} for agent, one in settings.items()}
    for agent, member in members.items():
        for key in member:
            choice(f"key of the team's {agent}", key, _MEMBER_KEYS)
        if ("checkpoint" in member) == isinstance(member.get("use"), str):
            raise ValueError(f"the team's {agent} needs either a learner's name in use, or a checkpoint")
    return members


def make_team(env: Any, seed: int, **settings: Any) -> agents.Team:
    """A learner or a frozen checkpoint for each agent that `settings` names, and one for all the `others`."""
    names = {str(agent): agent for agent in agents.playable(env).possible_agents}
    made: dict[str, Any] = {}
    for place, (name, member) in enumerate(team_members(settings).items()):
        choice("agent", name, [*names, OTHERS])
        if "checkpoint" in member:
            made[name] = agents.load(member["checkpoint"], env, **member.get("settings", {})).policy
            continue
        use, own_seed = member["use"], int(np.random.SeedSequence([seed, place]).generate_state(1)[0])
        factory = imported(use) if ":" in use else agents.LEARNERS[choice("learner", use, agents.LEARNERS)]
        made[name] = factory(env, seed=own_seed, **member.get("settings", {}))
    if OTHERS not in made and (left := [name for name in names if name not in made]):
        raise ValueError(f"the team has no member for {', '.join(left)}: name each, or add {OTHERS}")
    return agents.Team({agent: made[name if name in made else OTHERS] for name, agent in names.items()})


def factory_of(job: Job) -> Callable[..., Any] | None:
    """The class or function that the job's learner names, unless a trainer of its own runs it."""
    name = job.config["learner"]
    if FACTORY in job.files:
        return cloudpickle.loads(job.files[FACTORY])
    if name in DEEP_LEARNERS:
        return _optional(DEEP_LEARNERS[name])
    if name == TEAM:
        return make_team
    return imported(name) if ":" in name else agents.LEARNERS.get(name)


def _is_batched(learner: Any) -> bool:
    train = getattr(learner, "train", None)
    return callable(train) and (has_parameter(train, "report") or not hasattr(learner, "act"))


class LearnerTrainer(Trainer):
    """A learner made as `factory(env, seed=..., **settings)`, or a function `train(envs, budget, report)`."""

    def __init__(self, job: Job, folder: Path, factory: Callable[..., Any]) -> None:
        views = getattr(factory, "views", ())
        super().__init__(job, folder, [views] if isinstance(views, str) else views)
        self._factory = factory
        is_named_so = getattr(factory, "__name__", "") == "train" or has_parameter(factory, "report")
        self._is_function = is_named_so and not inspect.isclass(factory)
        self._keywords = dict(self.settings)
        for key in BATCH_SETTINGS if self._is_function or _is_batched(factory) else ():
            if not has_parameter(factory, key):
                self._keywords.pop(key, None)
        if not self._is_function or has_parameter(factory, "seed"):
            self._keywords["seed"] = self.seed

    def _make(self) -> Any:
        # A user's learner speaks PettingZoo's dicts, so it sees a Gymnasium env in that form too.
        is_ours = self.name in _OURS or _is_batched(self._factory)
        return self._factory(self.env if is_ours else agents.playable(self.env), **self._keywords)

    def check(self) -> None:
        given = ("envs", "budget", "report", "seed") if self._is_function else ("env", "seed")
        check_keywords(self.name, self._factory, self.settings.keys() & self._keywords.keys(), given)
        if self._is_function or _is_batched(self._factory):
            check_batched(self)
        if self.name in _OURS:
            self._make()
            return
        try:
            inspect.signature(self._factory).bind(*given[: 3 if self._is_function else 1], **self._keywords)
        except TypeError as error:
            form = "train(envs, budget, report" if self._is_function else "factory(env, seed=..."
            raise ValueError(f"a learner is called as {form}, **settings): {error}") from None

    def run(self) -> None:
        if self._is_function:
            train_on_batch(self, functools.partial(self._factory, **self._keywords))
            return
        with self.budget.counting(returns=False) if game_in(self.env) else uncounted():
            with contextlib.suppress(BudgetSpent):
                self.learner = self._make()
        if self.learner is None:
            raise ValueError("making the learner gave None, or took more env steps than its whole budget")
        if _is_batched(self.learner):
            train_on_batch(self, self.learner.train, self.learner)
        else:
            train_on_dicts(self, self.learner)
        if self.name in _OURS or isinstance(self.learner, agents.TabularLearner):
            self.described |= self.learner.describe()


def trainer_kind(job: Job) -> Callable[[Job, Path], Trainer]:
    """What makes the job's trainer. Finding it imports the learner's code."""
    name = job.config["learner"]
    if (factory := factory_of(job)) is not None:
        return functools.partial(LearnerTrainer, factory=factory)
    if name in SB3_LEARNERS:
        return _optional("servicezoo_bench.jobs.sb3:Sb3Trainer")
    baselines = dict.fromkeys(baseline for family in families() for baseline in family.baselines)
    choice("learner", name, [*agents.LEARNERS, *ABOUT, *baselines])
    return MarketExperiment if name == MARKET_EXPERIMENT else BaselineTrainer
