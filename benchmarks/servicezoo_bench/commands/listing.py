"""`servicezoo list`: the envs, their baselines, and the learners."""

import importlib
import inspect
import os
import sys
from typing import Annotated, Any

import typer

from servicezoo_bench.commands.output import Json, print_table
from servicezoo_bench.formats import to_json

Modules = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="Also list the games that this module registers."),
]


def import_game(module: str) -> None:
    """Import a module that registers ids. An installed command does not search the working directory."""
    sys.path.append(os.getcwd())
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"cannot import {module}: {error}. For my_game.py, write my_game.") from None
    finally:
        sys.path.pop()


def listing(modules: Modules = None, as_json: Json = False) -> None:
    """List the envs, their baselines, and the learners."""
    import agents
    from servicezoo_bench.jobs.learners import ABOUT
    from servicezoo_core.registry import ENTRIES, single_ids, team_ids

    for module in modules or ():
        import_game(module)
    apis = dict.fromkeys(team_ids(), "PettingZoo") | dict.fromkeys(single_ids(), "Gymnasium")
    envs: dict[str, dict[str, Any]] = {}
    baselines: dict[tuple[str, str], None] = {}
    for name, api in apis.items():
        family, about = ENTRIES[name]
        offered = family.baselines if family else {}
        envs[name] = {"api": api, "about": about, "baselines": list(offered)}
        baselines |= {(baseline, one.about): None for baseline, one in offered.items()}
    learners = {
        name: (inspect.getdoc(kind) or "").partition("\n")[0] for name, kind in agents.LEARNERS.items()
    }
    if as_json:
        print(to_json({"envs": envs, "learners": learners, "sweep_learners": ABOUT}))
        return
    rows = ([name, one["api"], one["about"], ", ".join(one["baselines"])] for name, one in envs.items())
    print_table("Envs", ["id", "API", "", "baselines"], rows)
    print_table("Baselines", ["name", ""], baselines)
    print_table("Learners", ["name", ""], (learners | ABOUT).items())
