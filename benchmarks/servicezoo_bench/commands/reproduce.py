"""`servicezoo reproduce`: a paper's experiments, with a verdict on each claim."""

from typing import Annotated

import typer

from servicezoo_bench.commands.bench import (
    Catalog,
    FirstSeed,
    Folder,
    Quick,
    Ray,
    SaveAgents,
    Seeds,
    Workers,
    show,
)
from servicezoo_bench.commands.output import Json


def reproduce(
    paper: Annotated[
        str, typer.Argument(help="wsc (Multi-Sarsa, ICSOC 2014) or ipa (the market, AAMAS 2007).")
    ],
    out: Folder = None,
    workers: Workers = None,
    ray: Ray = None,
    quick: Quick = False,
    seeds: Seeds = None,
    seed: FirstSeed = 0,
    catalog: Catalog = None,
    save_agents: SaveAgents = False,
    as_json: Json = False,
) -> None:
    """Run a paper's experiments, draw its figures, and judge each of its claims."""
    from servicezoo_bench import api

    results = api.reproduce(
        paper,
        out,
        workers=workers,
        ray=ray,
        quick=quick,
        seeds=seeds,
        seed=seed,
        catalog=catalog,
        save_agents=save_agents,
    )
    show(results, as_json)
