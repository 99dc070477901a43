"""The registered ids. Each is a fixed configuration that takes keyword overrides."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from servicezoo_core.checks import known_keywords
from servicezoo_core.pools import is_pool
from servicezoo_core.registry import register_single, register_team
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.generators import deceptive_problem, random_problem, vacation_problem
from wsc_envs.graphs.pool import Pool
from wsc_envs.graphs.problem import Problem, load_problem
from wsc_envs.graphs.scenario import SCENARIO_FIELDS, TUNES, Scenario
from wsc_envs.graphs.scoring import GraphFamily

GAME_KEYS = ("n_agents", "reward", "observe", "view", "max_cycles")
GENERATOR_KEYS = ("n_states", "n_services", "catalog", "weights", "units", "kinds", "slip")
SETTINGS = (*GAME_KEYS, *GENERATOR_KEYS, *SCENARIO_FIELDS, "problem", "problem_seed", "pool", "pool_size")


@dataclasses.dataclass(frozen=True)
class Preset:
    """What an id is, before its overrides."""

    about: str
    generator: Callable[..., Problem]
    size: dict[str, int] = dataclasses.field(default_factory=dict)
    scenario: dict[str, Any] = dataclasses.field(default_factory=dict)


_MEDIUM = {"n_states": 30, "n_services": 30}
_CHANGES = {"noise": 0.1, "drift": 0.3, "shifts": 0.2, "churn": 0.1}
_FAULTS = {"failures": True, "outages": 0.1}
PRESETS = {
    "team": Preset("The paper's game, on 100 nodes x 1,000 services", random_problem),
    "vacation": Preset("The paper's vacation plan", vacation_problem),
    "dynamic": Preset("QoS drifts and shifts, and services come and go", random_problem, _MEDIUM, _CHANGES),
    "unreliable": Preset("Calls fail, and providers go down", random_problem, _MEDIUM, _FAULTS),
    "deceptive": Preset("The best service now leads to poor ones later", deceptive_problem, _MEDIUM),
    "congestion": Preset(
        "A service gets worse with each agent that calls it",
        random_problem,
        {"n_states": 20, "n_services": 10},
        {"congestion": 0.25},
    ),
}


def _generate(
    preset: Preset, settings: dict[str, Any], scenario: dict[str, Any]
) -> Problem | Sequence[Problem]:
    accepted = inspect.signature(preset.generator).parameters
    given = {key: settings[key] for key in GENERATOR_KEYS if key in settings}
    for key in given.keys() - accepted.keys():
        raise ValueError(f"this env's graph is fixed, so it takes no {key}")
    seed = settings.get("problem_seed", 0)
    own_seeds = "pool" in settings and scenario  # each problem of a pool has its own outages
    arguments = preset.size | given | {"scenario": Scenario(**scenario, seed=None if own_seeds else seed)}
    if is_pool(settings.get("pool"), settings.get("pool_size")):
        return Pool(preset.generator, settings["pool"], settings.get("pool_size", 200), seed, **arguments)
    return preset.generator(seed=seed, **arguments)


def _own_problem(settings: dict[str, Any], scenario: dict[str, Any]) -> Problem | Sequence[Problem]:
    for key in settings.keys() & {*GENERATOR_KEYS, "pool", "pool_size"}:
        raise ValueError(f"{key} describes a generated problem, so it cannot go with a problem of your own")
    given = settings["problem"]
    problems = given if isinstance(given, list | tuple) else [given]
    problems = [one if isinstance(one, Problem) else load_problem(one) for one in problems]
    if not scenario:
        return problems
    # A scenario that the problem already has keeps its seed.
    seed = {"seed": settings["problem_seed"]} if "problem_seed" in settings else {}
    return [one.with_scenario(**scenario, **({} if one.scenario.draws else seed)) for one in problems]


def make_game(preset: str, **overrides: Any) -> CompositionGame:
    """The game of one preset. Given a `problem`, the preset's scenario is laid over the problem's own."""
    known_keywords(overrides, SETTINGS)
    settings = {key: value for key, value in overrides.items() if value is not None}
    scenario = PRESETS[preset].scenario | {key: settings[key] for key in SCENARIO_FIELDS if key in settings}
    own = "problem" in settings
    problem = _own_problem(settings, scenario) if own else _generate(PRESETS[preset], settings, scenario)
    game = CompositionGame(problem, **{key: settings[key] for key in GAME_KEYS if key in settings})
    named = scenario.keys() | game.scenario.settings().keys()
    for key in settings.keys() & TUNES.keys():
        if named.isdisjoint(TUNES[key]):
            raise ValueError(f"{key} does nothing without {' or '.join(TUNES[key])}")
    return game


_MAKER = f"{__name__}:make_game"
for _name, _preset in PRESETS.items():
    register_team(f"wsc/{_name}-v0", _MAKER, family=GraphFamily, about=_preset.about, preset=_name)
register_single(
    "wsc/Composition-v0",
    _MAKER,
    family=GraphFamily,
    about="The paper's MDP, for one agent",
    preset="team",
    n_agents=1,
)
