"""From a function that makes a `Game` to envs, and to ids in PettingZoo's and Gymnasium's registries."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import pettingzoo

from servicezoo_core.adapters.aec import TurnEnv
from servicezoo_core.adapters.base import RENDER_FPS, RENDER_MODES
from servicezoo_core.adapters.vector import TeamVectorEnv, VectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv
from servicezoo_core.family import Family
from servicezoo_core.game import Game

Maker = str | Callable[..., Game]  # a function, or its "module:name"
_VECTOR_OPTIONS = (
    *("autoreset_mode", "mask_in_observation", "identify", "episode_statistics"),
    *("max_episode_steps", "render_mode"),
)


class Entry(NamedTuple):
    """What the registries have no place for."""

    family: Family | None
    about: str


ENTRIES: dict[str, Entry] = {}  # by id


def _make(maker: Maker, *arguments: Any, **settings: Any) -> Game:
    return (pkgutil.resolve_name(maker) if isinstance(maker, str) else maker)(*arguments, **settings)


def parallel_env(
    maker: Maker, *arguments: Any, render_mode: str | None = None, **settings: Any
) -> ParallelEnv:
    return ParallelEnv(_make(maker, *arguments, **settings), render_mode)


def aec_env(maker: Maker, *arguments: Any, **settings: Any) -> Any:
    return TurnEnv(parallel_env(maker, *arguments, **settings))


def single_env(maker: Maker, *arguments: Any, render_mode: str | None = None, **settings: Any) -> SingleEnv:
    return SingleEnv(_make(maker, *arguments, **settings), render_mode)


# `gymnasium.make` reads this before it makes the env, to offer "rgb_array_list".
single_env.metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # type: ignore[attr-defined]


def vector_env(
    maker: Maker, *arguments: Any, num_envs: int = 1, team: bool = False, **settings: Any
) -> TeamVectorEnv:
    options = {key: settings.pop(key) for key in _VECTOR_OPTIONS if key in settings}
    return (TeamVectorEnv if team else VectorEnv)(_make(maker, *arguments, **settings), num_envs, **options)


def register_team(
    env_id: str, maker: Maker, *, family: type[Family] | None = None, about: str = "", **defaults: Any
) -> None:
    """Register a game with PettingZoo, as a parallel and as an AEC env.

    Args:
        env_id: Such as "mine/relay-v0".
        maker: A function or class that makes the `Game` from the id's keywords, or its "module:name".
        family: The class that solves and scores it.
        about: A line for `servicezoo list`.
        **defaults: Keywords for `maker`, which users can override.
    """
    ENTRIES[env_id] = Entry(family() if family else None, about)
    settings = {"maker": maker, **defaults}
    pettingzoo.register("parallel", env_id, f"{__name__}:parallel_env", kwargs=settings)
    pettingzoo.register("aec", env_id, f"{__name__}:aec_env", kwargs=settings)


def register_single(
    env_id: str, maker: Maker, *, family: type[Family] | None = None, about: str = "", **defaults: Any
) -> None:
    """Register a game of one agent with Gymnasium, with its native vector env. See `register_team`."""
    ENTRIES[env_id] = Entry(family() if family else None, about)
    gymnasium.register(
        env_id,
        f"{__name__}:single_env",
        vector_entry_point=f"{__name__}:vector_env",
        kwargs={"maker": maker, **defaults},
        # The env checks order and actions itself; these wrappers would only slow it.
        order_enforce=False,
        disable_env_checker=True,
    )


def team_ids() -> list[str]:
    """Our PettingZoo ids, of the env packages imported so far."""
    specs = pettingzoo.parallel_registry.values()
    return [spec.id for spec in specs if spec.entry_point == f"{__name__}:parallel_env"]


def single_ids() -> list[str]:
    """Our Gymnasium ids, of the env packages imported so far."""
    return [spec.id for spec in gymnasium.registry.values() if spec.entry_point == f"{__name__}:single_env"]
