"""`servicezoo market`: learn demand functions and play the tournament."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from servicezoo_bench.commands.output import Json, Out, Overwrite, Seed, claim_files, print_table
from servicezoo_bench.formats import to_json

if TYPE_CHECKING:
    from servicezoo_bench.market_experiment import Experiment

_DATA_FILES = ("result.json", "tournament.csv", "demands.json")
_PAIRINGS = {
    "learners": "learner, learner",
    "mixed": "learner, static",
    "static": "static, static",
    "untrained": "untrained, untrained",
    "constant": "equal share at any price",
    "optimum": "optimum",
}


def market(
    env: Annotated[str, typer.Option(metavar="ID", help="The market to start from.")] = "ipa/market-v0",
    clients: Annotated[int, typer.Option(min=2, help="Clients in the market.")] = 2,
    supply: Annotated[
        list[float] | None, typer.Option(help="The supply; repeat for more resources. By default 5 a client.")
    ] = None,
    reward: Annotated[str, typer.Option(help="individual, utilitarian, egalitarian or nash.")] = "individual",
    episodes: Annotated[int, typer.Option(min=1, help="Episodes in each run.")] = 1_000_000,
    runs: Annotated[int, typer.Option(min=1, help="Teams to train; as many learners play.")] = 4,
    snapshot: Annotated[
        int | None,
        typer.Option(help="The episode whose functions play: 450,000 of the paper's million, else the last."),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The chance to explore: 0.4 for two clients, less for more."),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn demand functions in the IPA market and play the tournament; by default, as in the paper."""
    import pettingzoo

    from ipa_envs import Market
    from servicezoo_bench import market_experiment
    from servicezoo_core.checks import choice
    from servicezoo_core.registry import ENTRIES, team_ids

    families = {one: ENTRIES[one].family for one in team_ids()}
    env = choice(
        "market", env, [one for one, family in families.items() if family and family.problem is Market]
    )
    as_registered: Any = pettingzoo.make("parallel", env)
    if len(supply or ()) > 1 and len(as_registered.game.market.resources) == 1:
        raise ValueError(
            "tables can learn several resources only on a coarse grid: add --env ipa/multi_resource-v0"
        )
    changes = {"n_clients": clients, "reward": reward} | ({"supply": supply} if supply else {})
    made: Any = pettingzoo.make("parallel", env, **changes)
    claim_files(out, [*_DATA_FILES, *market_experiment.FIGURES], overwrite)
    experiment = market_experiment.run_experiment(
        made.game.market,
        episodes=episodes,
        runs=runs,
        seed=seed,
        snapshot=snapshot,
        progress=None,
        **({} if epsilon is None else {"epsilon": epsilon}),
    )
    result = {"env": env, **experiment.summary()}
    if as_json:
        print(to_json(result))
    else:
        _print(result)
    if out is not None:
        _write(experiment, result, out, overwrite)


def _print(result: dict[str, Any]) -> None:
    import numpy as np

    market, greedy, learner = result["market"], result["greedy_play"], result["learner"]
    rates = ", ".join(f"{name} {learner['settings'][name]:.3g}" for name in ("alpha", "gamma", "epsilon"))
    facts = [
        ("market", f"{result['env']}: {market['n_clients']} clients, supply {market['supply']}"),
        ("learners", f"{rates}; {market['reward']} reward"),
        ("training", f"{result['runs']} x {result['episodes']:,} episodes"),
        ("rounds an episode", result["rounds_per_episode"]),
        (
            "greedy play at the end",
            f"{greedy['cleared']:.0%} cleared, utilitarian welfare {greedy['usw']:.4g}",
        ),
        ("trends that play", f"those of episode {result['snapshot']:,}"),
        ("learner pairs that clear", f"{result['cleared']:.0%}"),
        ("at price 0, with surplus", f"{result['surplus']:.0%} of their starts"),
        ("gain by a best response", result["best_response_gain"]),
        ("revenue from learner pairs", result["revenue"]),
    ]
    rows = [(label, *result["welfare"][kind].values()) for kind, label in _PAIRINGS.items()]
    if equilibrium := result["equilibrium"]:
        label = "nearest to equilibrium" if equilibrium["regret"] else "competitive equilibrium"
        price = " and ".join(f"{one:.4g}" for one in np.atleast_1d(equilibrium["price"]))
        facts.append((label, f"price {price}, revenue {equilibrium['revenue']:.4g}"))
        rows.append((label, *equilibrium["welfare"].values()))
    print_table("IPA market", ["", ""], facts)
    print_table("Welfare", ["pairing", "utilitarian", "egalitarian", "Nash"], rows)
    print_table(
        "Mean utility against the learners and static clients",
        ["client", "utility"],
        result["utility"].items(),
    )
    claims = [
        (one["claim"], one["measure"], one["value"], one["bar"], "yes" if one["holds"] else "no")
        for one in result["claims"].values()
    ]
    title = "The paper's claims in this run (the measures and the static clients are ours)"
    print_table(title, ["claim", "measure", "value", "bar", "holds"], claims)


def _write(experiment: "Experiment", result: dict[str, Any], out: Path, overwrite: bool) -> None:
    from ipa_envs import save_demands
    from servicezoo_bench.market_experiment import FIGURES
    from servicezoo_core.io.display import save_figure
    from servicezoo_core.io.files import write_text

    summary, matches, demands = (out / name for name in _DATA_FILES)
    header = {"format": "servicezoo.market-result", "version": 1}
    write_text(summary, to_json(header | result) + "\n", overwrite=overwrite)
    write_text(matches, experiment.tournament.to_frame().to_csv(index=False), overwrite=overwrite)
    save_demands(experiment.curves(), demands, overwrite=overwrite)
    for name, draw in FIGURES.items():
        save_figure(draw(experiment), out / name, overwrite=overwrite)
