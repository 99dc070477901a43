"""Making a job's env: a registered id, `module:id`, or the user's `module:factory`."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium
import pettingzoo

import ipa_envs  # noqa: F401 - importing registers the ids
import wsc_envs  # noqa: F401
from servicezoo_bench.jobs.job import REGISTRATION, Job, imported
from servicezoo_core.checks import UnsupportedEnv, choice
from servicezoo_core.family import Family, family_of
from servicezoo_core.game import Game
from servicezoo_core.registry import ENTRIES

# An id that several hold is taken from the first.
_REGISTRIES: dict[str, Any] = {
    "gymnasium": gymnasium.registry,
    "parallel": pettingzoo.parallel_registry,
    "aec": pettingzoo.aec_registry,
}


def check_keywords(
    what: str,
    function: Callable[..., Any],
    keys: Iterable[str],
    given: Iterable[str] = (),
    extra: Iterable[str] = (),
) -> None:
    """Refuse a keyword that is neither `function`'s nor `extra`. The runner itself passes `given`."""
    parameters = inspect.signature(function).parameters.values()
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
    for key in keys:
        if key in given:
            raise ValueError(f"{key} is the runner's to set, so it cannot be a setting of {what}")
        if not takes_any:
            choice(
                f"{what} setting", key, [*extra, *(one.name for one in parameters if one.name not in given)]
            )


def has_parameter(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


def game_in(env: Any) -> Game | None:
    """The game under one of our envs, wrapped or not."""
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    return game if isinstance(game, Game) else None


class Registration(NamedTuple):
    """An id's entry in its registry. A job carries it, since a worker may never have registered the id."""

    api: str
    spec: Any
    has_game: bool
    family: Family | None

    def modules(self) -> list[str]:
        """Those that make the env."""
        makers = filter(None, (self.spec.entry_point, self.has_game and self.spec.kwargs.get("maker")))
        return [one.partition(":")[0] if isinstance(one, str) else one.__module__ for one in makers]

    def make(self, **settings: Any) -> Any:
        if self.api == "gymnasium":
            return gymnasium.make(self.spec, **settings)
        spec: Any = self.spec
        if isinstance(spec.entry_point, str):  # PettingZoo would remember it from before an edit
            spec = dataclasses.replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
        return pettingzoo.make(self.api, spec, **settings)  # type: ignore[call-overload]


def registration(env_id: str) -> Registration:
    """Look an id up in Gymnasium's and PettingZoo's registries."""
    apis = {name: api for api, registry in reversed(_REGISTRIES.items()) for name in registry}
    if env_id not in apis:
        try:
            choice("env", env_id, dict.fromkeys([*ENTRIES, *apis]))
        except ValueError as error:
            raise ValueError(
                f"for an id that your module registers, write MODULE:{env_id}; {error}"
            ) from None
    spec, entry = _REGISTRIES[apis[env_id]][env_id], ENTRIES.get(env_id)
    return Registration(apis[env_id], spec, entry is not None, entry.family if entry else None)


def _source(job: Job) -> Registration | Callable[..., Any]:
    if REGISTRATION in job.files:
        return cloudpickle.loads(job.files[REGISTRATION])
    module, colon, name = job.config["env"].rpartition(":")
    if colon:
        importlib.import_module(module)
        is_id = any(name in registry for registry in _REGISTRIES.values())
        if not is_id and all(map(str.isidentifier, name.split("."))):
            return imported(job.config["env"])
    return registration(name)


class EnvMaker:
    """Makes a job's envs. Unless a problem is fixed, each seed has its own."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._name, source = job.config["env"], _source(job)
        self.settings = job.settings("env_settings", folder)
        self.test_settings = job.settings("test_settings", folder)
        self._seed = job.config["seed"]
        self._make: Callable[..., Any] = source.make if isinstance(source, Registration) else source
        if isinstance(source, Registration):
            self._family, self._has_views = source.family, source.has_game
            self._draws_problems = bool(source.family and source.family.draws_problems)
        else:
            check_keywords(self._name, source, self.settings | self.test_settings)
            self._family, self._has_views = None, has_parameter(source, "view")
            self._draws_problems = has_parameter(source, "problem_seed")

    def __call__(self, **changes: Any) -> Any:
        settings = self.settings | changes
        is_drawn = self._draws_problems and "problem" not in settings
        return self._make(**({"problem_seed": self._seed} if is_drawn else {}) | settings)

    def family(self, env: Any) -> Family | None:
        # A family from a script or a notebook reaches a worker only with its id.
        return family_of(env) or self._family

    def in_view(self, views: Sequence[str]) -> Any:
        """The env in the first of a learner's `views` that it offers, unless the spec has set the view."""
        for view in views if self._has_views and "view" not in self.settings else ():
            try:
                env = self(view=view)
            except (ValueError, TypeError):  # any other mistake is raised again below
                continue
            self.settings["view"] = view
            return env
        env = self()
        if views and (game := game_in(env)) and game.view not in views:
            raise UnsupportedEnv(
                f"this env has the {game.view} view, and the learner takes {' or '.join(views)}"
            )
        return env
