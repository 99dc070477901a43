"""`servicezoo compose` on a state graph."""

import json
from pathlib import Path
from typing import Any

import gymnasium
import pettingzoo

import agents
import wsc_envs
from servicezoo_bench.commands.output import claim_files, pairs, print_table, shows_progress
from servicezoo_bench.formats import to_csv, to_json
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.display import new_figure, save_figure
from servicezoo_core.io.files import write_text
from servicezoo_core.registry import single_ids, team_ids
from servicezoo_core.scores import deviation
from wsc_envs.graphs import presets
from wsc_envs.graphs.scoring import Score

FILES = ("result.json", "learning_curve.png", "learning_curve.csv", "composition.png", "composition.csv")
CURVE_POINTS = 50
CURVE_SAMPLES = 4
LISTED_SERVICES = 10


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def compose_graph(
    *,
    env_id: str | None,
    problem: Path | None,
    catalog: Path | None,
    states: int | None,
    services: int | None,
    weights: dict[str, float] | None,
    settings: list[str] | None,
    n_agents: int | None,
    learner: str | None,
    episodes: int | None,
    seed: int,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
) -> None:
    ids = [name for name in team_ids() + single_ids() if name.startswith("wsc/")]
    env_id = choice("env", env_id or "wsc/team-v0", ids)
    learner = choice("learner", learner or "multi-sarsa", agents.LEARNERS)
    episodes = whole("--episodes", 5000 if episodes is None else episodes, 1)
    given: dict[str, Any] = {"problem": problem, "catalog": catalog, "weights": weights, "n_agents": n_agents}
    given |= {"n_states": states, "n_services": services, "problem_seed": seed}
    overrides = {key: value for key, value in given.items() if value is not None}
    for key, value in pairs("--set", "KEY=VALUE", settings, _json_or_text).items():
        if choice("setting", key, presets.SETTINGS) in overrides.keys() - {"problem_seed"}:
            raise ValueError(f"--set {key} repeats another option; give it once")
        overrides[key] = value
    env: Any = (
        gymnasium.make(env_id, **overrides)
        if env_id in single_ids()
        else pettingzoo.make("parallel", env_id, **overrides)
    )
    team = agents.LEARNERS[learner](env, seed=seed)
    claim_files(out, FILES, overwrite)

    curve: list[Score] = []
    watching: dict[str, Any] = {}
    if out is not None:
        watching["evaluate"] = lambda policy: curve.append(
            wsc_envs.evaluate(policy, env, samples=CURVE_SAMPLES)
        )
        watching["eval_every"] = max(1, episodes // CURVE_POINTS)
    history = agents.train(team, env, episodes=episodes, seed=seed, progress=shows_progress(), **watching)
    score = wsc_envs.evaluate(team.policy, env, seed=seed)

    keys = "quality", "stderr", "optimum", "deviation", "exact", "completed", "composition", "qos"
    result = {key: getattr(score, key) for key in keys} | {
        "baselines": {
            name: {"quality": quality, "deviation": deviation(quality, score.optimum)}
            for name, quality in (("greedy", score.greedy), ("random", score.random))
        },
        "episodes": history.episodes,
        "invocations": history.invocations,
        "compiled": history.compiled,
        "seconds": history.seconds,
        "env": env_id,
        "agents": len(env.game.agents),
        "learner": {"name": learner, **team.describe()},
        "problem": score.composition.problem.summary() | {"fingerprint": env.game.fingerprint()},
        "seed": seed,
    }
    if out is not None:
        _write(out, result, score, curve, overwrite)
    if as_json:
        print(to_json(result))
    else:
        _print(result, score, out)


def _print(result: dict[str, Any], score: Score, out: Path | None) -> None:
    problem, learner = result["problem"], result["learner"]
    print(
        f"{result['env']}: {problem['states']:,} nodes, {problem['services']:,} services "
        f"({problem['real_services']:,} real), {result['agents']} agent(s)"
    )
    loop = "compiled" if result["compiled"] else "Python"
    about = ", ".join(f"{key.replace('_', ' ')}: {learner[key]}" for key in ("form", "reward_signal"))
    print(
        f"{learner['name']} ({about}): {result['episodes']:,} episodes, "
        f"{result['invocations']:,} invocations in the {loop} loop\n"
    )
    print_table("Score", *score.table(learner["name"]))
    if score.stderr:
        print(f"The learner's quality is sampled, with a standard error of {score.stderr:.2g}.")
    if score.shift:
        print(f"Every reward is shifted down by {score.shift:g}, so that a detour or a retry costs.")
    if not score.completed:
        print("Some walks did not finish, and scored the worst possible value.")
    header, rows = score.composition.table()
    if len(rows) > LISTED_SERVICES:
        rows[LISTED_SERVICES - 1 :] = [["...", f"{len(rows) - LISTED_SERVICES + 1} more"]]
    lines = [[*row[:2], *row[3:]] for row in rows] + [["", "end to end", *score.qos.values()]]
    print_table("Composition", [*header[:2], *header[3:]], lines)
    if out is not None:
        print(f"Wrote {', '.join(FILES)} to {out}")


def _write(out: Path, result: dict[str, Any], score: Score, curve: list[Score], overwrite: bool) -> None:
    name = result["learner"]["name"]
    points = [
        [point.episode + 1, point.quality, point.optimum, point.greedy, point.random] for point in curve
    ]
    episodes, *lines = zip(*points, strict=True)
    figure = new_figure()
    axes = figure.add_subplot(xlabel="Episodes of training", ylabel="Quality of the greedy policy")
    labels = name, "optimum" if score.exact else "upper bound", "best immediate reward", "random"
    for line, label, style in zip(lines, labels, ("C0.-", "k-", "C2--", "C3:"), strict=True):
        axes.plot(episodes, line, style, label=label)
    axes.set_title(f"{result['env']}, seed {result['seed']}")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    title = f"{name}: quality {score.quality:.4g} of {score.optimum:.4g}"
    save_figure(figure, out / "learning_curve.png", overwrite=overwrite)
    save_figure(score.composition.plot(title), out / "composition.png", overwrite=overwrite)
    texts = {
        "result.json": to_json({"format": "servicezoo.composition", "version": 1, **result}),
        "learning_curve.csv": to_csv(["episodes", "quality", "optimum", "greedy", "random"], points),
        "composition.csv": to_csv(*score.composition.table()),
    }
    for file, text in texts.items():
        write_text(out / file, text, overwrite=overwrite)
