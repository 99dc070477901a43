"""What `servicezoo compose` prints and saves."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from servicezoo_bench.commands.compose_run import Outcome, Trained
from servicezoo_bench.commands.output import claim_files, print_table
from servicezoo_bench.formats import to_csv, to_json
from servicezoo_core.io.display import new_figure, printable, save_figure
from servicezoo_core.io.files import write_text
from servicezoo_core.scores import Metric, Score, Table, deviation, normalized

LISTED_ROWS = 30


def _numbers(quality: float, score: Score) -> dict[str, Any]:
    return {
        "quality": quality,
        "deviation": deviation(quality, score.optimum),
        "normalized": normalized(quality, score.optimum, score.random),
    }


def _scored(score: Score) -> dict[str, Any]:
    return _numbers(score.quality, score) | {"stderr": score.stderr} | score.details()


def _learnt(trained: Trained) -> dict[str, Any]:
    effort = {
        key: getattr(trained.history, key) for key in ("episodes", "invocations", "compiled", "seconds")
    }
    return (
        _scored(trained.score)
        | effort
        | {"learner": {"name": trained.learner.name, **trained.learner.describe()}}
    )


def _references(outcome: Outcome, score: Score) -> dict[str, float]:
    """The baselines that a score works out itself, without sampling where it can."""
    return {name: getattr(score, name) for name in (*outcome.rivals, "random") if hasattr(score, name)}


def result(outcome: Outcome) -> dict[str, Any]:
    """The object of `--json`. Its top level describes the main learner."""
    job, score = outcome.job, outcome.main.score
    played = outcome.rivals | ({} if outcome.optimum is None else {"solver": outcome.optimum})
    qualities = {name: rule.quality for name, rule in score.rules.items()} | _references(outcome, score)
    summary: dict[str, Any] = getattr(job.game.problems[0], "summary", dict)()
    found = _learnt(outcome.main) | {
        "optimum": score.optimum,
        "exact": score.exact,
        "learners": {name: _learnt(trained) for name, trained in outcome.learners.items()},
        "best_learner": outcome.best,
        "baselines": {name: _scored(one) for name, one in played.items()}
        | {name: _numbers(quality, score) for name, quality in qualities.items()},
        "best_rule": score.best_rule and score.best_rule._asdict(),
        "notes": outcome.learners[outcome.best].score.notes(),
        "env": job.env_id,
        "agents": len(job.game.agents),
        "problem": summary | {"fingerprint": job.game.fingerprint()},
        "dropped_rows": getattr(job.keywords.get("catalog"), "n_dropped", 0),
        "seed": job.seed,
    }
    if (front := outcome.front) is not None:
        points = [{"qos": one.qos, "composition": one.services} for one in front.compositions]
        found["front"] = {"attributes": front.attributes, "exact": front.exact, "points": points}
    return found


def _front_table(front: Any) -> Table:
    rows = [
        [*point, *one.services.values()]
        for point, one in zip(front.points.tolist(), front.compositions, strict=True)
    ]
    title = f"Pareto front under the SLA: {len(rows):,} points, {'exact' if front.exact else 'of bounds'}"
    units = front.problem.services.units
    header = [f"{name} ({units[name]})" if units[name] else name for name in front.attributes]
    return Table(title, [*header, *front.problem.tasks], rows)


def _show_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    if len(rows) > LISTED_ROWS:
        rows = [*rows[: LISTED_ROWS - 1], ["...", f"{len(rows) - LISTED_ROWS + 1:,} more"]]
    print_table(title, header, rows)


def _own_metrics(outcome: Outcome) -> dict[str, Metric]:
    measured = outcome.main.score.metrics()
    return {key: metric for key, metric in outcome.job.family.metrics.items() if key in measured}


def _score_table(outcome: Outcome, result: dict[str, Any]) -> Table:
    score, baselines = outcome.main.score, result["baselines"]
    played = {name: trained.score for name, trained in outcome.learners.items()} | outcome.rivals
    lines = {"optimum" if score.exact else "upper bound": _numbers(score.optimum, score)}
    if outcome.optimum is not None:
        played["optimum" if score.exact else "solver"] = outcome.optimum
        lines |= {} if score.exact else {"solver": baselines["solver"]}
    lines |= {name: baselines[name] for name in outcome.rivals} | result["learners"]
    lines |= {f"best rule: {rule.name}": baselines[rule.name] for rule in [score.best_rule] if rule}
    lines["random play"] = baselines["random"]
    metrics, rows = _own_metrics(outcome), []
    for name, one in sorted(lines.items(), key=lambda line: -round(line[1]["quality"], 9)):
        own = played[name].metrics() if name in played else {}
        shown = [format(own[key], metric.format) if own else "" for key, metric in metrics.items()]
        rows.append([name, one["quality"], f"{one['deviation']:.2%}", f"{one['normalized']:.3f}", *shown])
    labels = [metric.label for metric in metrics.values()]
    return Table("Score", ["", "quality", "deviation", "normalized", *labels], rows)


def show(outcome: Outcome, result: dict[str, Any], out: Path | None) -> None:
    """Print the problem, the best learner's composition, the solver's if it is better, and the scores."""
    job, problem, best = outcome.job, result["problem"], outcome.learners[outcome.best].score
    real = f", {problem['real_services']:,} real services" if "real_services" in problem else ""
    print(printable(f"{job.env_id}: {job.game.problems[0]!r}{real}, {result['agents']} agent(s)"))
    for name, one in result["learners"].items():
        about = f"form: {one['learner']['form']}, reward: {one['learner']['reward_signal']}"
        print(f"{name} ({about}): {one['episodes']:,} episodes, {one['invocations']:,} invocations")
    print()
    if problem.get("settings"):
        options = {"probability": "--probability", "loop": "--loop", "most": "--loop (most rounds)"}
        rows = [
            [options[row["kind"]], row["name"], row["value"], "assumed" if row["default"] else "given"]
            for row in problem["settings"]
        ]
        print_table("Branches and loops", ["option", "name", "value", ""], rows)

    shown = {outcome.best + (", the best learner" if len(outcome.learners) > 1 else ""): best}
    if outcome.optimum is not None and outcome.optimum.quality > best.quality + 1e-9:
        shown["the solver"] = outcome.optimum
    for whose, score in shown.items():
        for title, header, table_rows in score.tables():
            _show_table(f"{title}, from {whose}", header, table_rows)
    if outcome.front is not None:
        title, header, table_rows = _front_table(outcome.front)
        _show_table(title, header[:2], [row[:2] for row in table_rows])
    print_table(*_score_table(outcome, result))

    notes = ["normalized: 0 for random play and 1 at the optimum."]
    notes += [f"{metric.label}: {metric.meaning}." for metric in _own_metrics(outcome).values()]
    notes += result["notes"]
    if problem.get("tightness") is not None:
        notes.append(f"The SLA was made at tightness {problem['tightness']:g}. Give your own with --sla.")
    for name, trained in outcome.learners.items():
        if trained.score.stderr > 0:
            notes.append(f"{name}'s quality is sampled, with a standard error of {trained.score.stderr:.2g}.")
    if out is not None:
        tables = _table_files(list(outcome.learners))
        whose = ", ".join(f"{file} is {name}'s" for name, file in tables.items())
        files = f": {whose}, and optimum.csv is the solver's" if best.tables() else ""
        notes.append(f"Wrote the results to {out}{files}.")
    print(*map(printable, notes), sep="\n")


def _table_files(learners: list[str]) -> dict[str, str]:
    return {name: f"composition{f'-{name}' if place else ''}.csv" for place, name in enumerate(learners)}


def claim(out: Path, learners: list[str], optimum: Score | None, front: bool, overwrite: bool) -> None:
    """Fail before training if a file is taken. The solver's score has the figures that a learner's will."""
    stems = ["learning_curve", "optimum", *["front"] * front]
    names = [f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "png")]
    figures = [f"{stem}.png" for stem in (optimum.figures() if optimum else ())]
    claim_files(out, ["result.json", *_table_files(learners).values(), *names, *figures], overwrite)


def _curves(outcome: Outcome) -> Table:
    """The main learner's curve is "quality", and each further learner's has its name."""
    main, *others = outcome.learners
    rows = []
    for point, *more in zip(*(one.history.evaluations for one in outcome.learners.values()), strict=True):
        references = _references(outcome, point.result)
        qualities = [point.result.quality, point.result.optimum, *references.values()]
        rows.append([point.episode, *qualities, *(one.result.quality for one in more)])
    return Table(main, ["episodes", "quality", "optimum", *references, *others], rows)


def _curve_figure(outcome: Outcome, curves: Table) -> Any:
    figure, (episodes, *lines) = new_figure(), zip(*curves.rows, strict=True)
    axes = figure.add_subplot(xlabel="Episodes of training", ylabel="Quality of the greedy policy")
    labels = [curves.title, "optimum" if outcome.main.score.exact else "upper bound", *curves.header[3:]]
    for place, (line, label) in enumerate(zip(lines, labels, strict=True)):
        axes.plot(
            episodes, line, "k-" if place == 1 else ".-" if label in outcome.learners else "--", label=label
        )
    axes.set_title(f"{outcome.job.env_id}, seed {outcome.job.seed}")
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def write(out: Path, outcome: Outcome, result: dict[str, Any], overwrite: bool) -> None:
    """Save the result, each composition, the main learner's figures, the solver's, and the curves."""
    curves, optimum = _curves(outcome), outcome.optimum
    scores = {
        file: outcome.learners[name].score for name, file in _table_files(list(outcome.learners)).items()
    }
    tables = {file: next(iter(score.tables()), None) for file, score in scores.items()}
    tables |= {
        "learning_curve.csv": curves,
        "optimum.csv": next(iter(optimum.tables() if optimum else ()), None),
    }
    solved = optimum.figures() if optimum else {}
    figures: dict[str, Callable[[], Any] | None] = dict.fromkeys(solved) | outcome.main.score.figures()
    figures["optimum"] = next(iter(solved.values()), None)
    figures["learning_curve"] = lambda: _curve_figure(outcome, curves)
    if outcome.front is not None:
        tables["front.csv"], figures["front"] = _front_table(outcome.front), outcome.front.plot

    stored = {"format": f"servicezoo.{outcome.job.plan.format}", "version": 1, **result}
    write_text(out / "result.json", to_json(stored), overwrite=overwrite)
    # Where this run has nothing to show, an earlier run's file would pass for its own.
    for file, table in tables.items():
        if table is None:
            (out / file).unlink(missing_ok=True)
        else:
            write_text(out / file, to_csv(table.header, table.rows), overwrite=overwrite)
    for stem, draw in figures.items():
        if draw is None:
            (out / f"{stem}.png").unlink(missing_ok=True)
        else:
            save_figure(draw(), out / f"{stem}.png", overwrite=overwrite)
