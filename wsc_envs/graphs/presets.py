"""The registered ids. Each is a fixed configuration that takes keyword overrides."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from servicezoo_core.checks import choice
from servicezoo_core.registry import register_single, register_team
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.generators import deceptive_problem, random_problem, vacation_problem
from wsc_envs.graphs.pool import problem_pool
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.problem_file import load_problem
from wsc_envs.graphs.scenario import SCENARIO_FIELDS, Scenario

GAME_KEYS = ("n_agents", "reward", "observe", "view", "max_cycles")
GENERATOR_KEYS = ("n_states", "n_services", "catalog", "weights", "slip")
SETTINGS = (*GAME_KEYS, *GENERATOR_KEYS, *SCENARIO_FIELDS, "problem", "problem_seed", "pool", "pool_size")


@dataclasses.dataclass(frozen=True)
class Preset:
    generator: Callable[..., Problem]
    size: dict[str, int] = dataclasses.field(default_factory=dict)
    scenario: dict[str, Any] = dataclasses.field(default_factory=dict)


_MEDIUM = {"n_states": 30, "n_services": 30}
PRESETS = {
    "team": Preset(random_problem),
    "vacation": Preset(vacation_problem),
    "dynamic": Preset(random_problem, _MEDIUM, {"noise": 0.1, "drift": 0.3, "shifts": 0.2, "churn": 0.1}),
    "unreliable": Preset(random_problem, _MEDIUM, {"failures": True, "outages": 0.1}),
    "deceptive": Preset(deceptive_problem, _MEDIUM),
    "congestion": Preset(random_problem, {"n_states": 20, "n_services": 10}, {"congestion": 0.25}),
}


def _generate(preset: Preset, settings: dict[str, Any], scenario: dict[str, Any]) -> Problem | list[Problem]:
    accepted = inspect.signature(preset.generator).parameters
    given = {key: settings[key] for key in GENERATOR_KEYS if key in settings}
    for key in given.keys() - accepted.keys():
        raise ValueError(f"this env's graph is fixed, so it takes no {key}")
    seed = settings.get("problem_seed", 0)
    arguments = preset.size | given | {"scenario": Scenario(**scenario, seed=seed)}
    if "pool" in settings:
        return problem_pool(
            preset.generator, settings["pool"], settings.get("pool_size", 200), seed, **arguments
        )
    if "pool_size" in settings:
        raise ValueError('pool_size needs pool="train" or pool="test"')
    return preset.generator(seed=seed, **arguments)


def make_game(preset: str, **overrides: Any) -> CompositionGame:
    """The game of one preset. Given a `problem`, the preset's scenario is laid over the problem's own."""
    for key in overrides:
        choice("setting", key, SETTINGS)
    settings = {key: value for key, value in overrides.items() if value is not None}
    scenario = PRESETS[preset].scenario | {key: settings[key] for key in SCENARIO_FIELDS if key in settings}
    if "problem" not in settings:
        problem = _generate(PRESETS[preset], settings, scenario)
    else:
        for key in settings.keys() & {*GENERATOR_KEYS, "pool", "pool_size"}:
            raise ValueError(
                f"{key} describes a generated problem, so it cannot go with a problem of your own"
            )
        problem = settings["problem"]
        if not isinstance(problem, Problem | list | tuple):
            problem = load_problem(problem)
        if scenario:
            if not isinstance(problem, Problem):
                raise ValueError("the problems of a pool cannot have a scenario")
            if problem.scenario.is_off:
                scenario["seed"] = settings.get("problem_seed", 0)
            problem = problem.with_scenario(**scenario)
    return CompositionGame(problem, **{key: settings[key] for key in GAME_KEYS if key in settings})


for _name in PRESETS:
    register_team(f"wsc/{_name}-v0", f"{__name__}:make_game", preset=_name)
register_single("wsc/Composition-v0", f"{__name__}:make_game", preset="team", n_agents=1)
