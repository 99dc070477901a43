"""Time everything beside its peers, each case in a process of its own, and print Markdown tables.

python benchmarks/speed/run.py --peers PYTHON [GROUP ...]
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import timing
from comparisons import GROUPS, Case, Row

Timing = dict[str, float]


def measure(case: Case, peers_python: str) -> Timing:
    if case.module != "peers":  # forked from a process that has done the imports, which halves the run
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            return pool.submit(timing.time_case, *case).result()
    result = subprocess.run([peers_python, timing.__file__, *case], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{case} failed:\n{result.stderr[-2000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def fastest_timings(rows: list[Row], peers_python: str, passes: int) -> dict[Case, Timing]:
    """A slow spell of the machine can outlast a case, and on a peer it would flatter many ratios."""
    cases = dict.fromkeys(case for row in rows for case in (row.ours, *row.peers.values()))
    timings = [{case: measure(case, peers_python) for case in cases} for _ in range(passes)]
    return {case: max((one[case] for one in timings), key=lambda found: found["rate"]) for case in cases}


def _rate(rate: float, steps: bool) -> str:
    if steps:
        return f"{rate / 1e6:.3g}M" if rate >= 999_500 else f"{rate / 1e3:.3g}k"
    return f"{1 / rate:.3g} s" if rate <= 1.0005 else f"{1e3 / rate:.3g} ms"


def line(row: Row, timings: dict[Case, Timing], in_env_steps: bool) -> str:
    ours, steps = timings[row.ours], bool(row.agents)
    cells = [row.name, *([_rate(ours["rate"], steps)] if in_env_steps or not steps else [])]
    cells += [_rate(ours["rate"] * row.agents, True)] if steps else []
    rates = {name: timings[peer]["rate"] for name, peer in row.peers.items()}
    compared = ["", ""]
    if rates:
        fastest = max(rates, key=rates.__getitem__)
        ratio = ours["rate"] / rates[fastest]
        compared = [
            f"{fastest}: {_rate(rates[fastest], steps)}",
            f"{ratio:{',.0f' if ratio >= 100 else '.3g'}}x",
        ]
    memory = "" if row.ours.function == "command" else f"{ours['megabytes']:,.0f}"
    return f"| {' | '.join([*cells, *compared, memory])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default, all")
    parser.add_argument(
        "--peers", default=sys.executable, help="a Python with peer-requirements.txt installed"
    )
    parser.add_argument("--only", default="", help="keep the rows whose name contains this")
    parser.add_argument("--passes", type=int, default=2, help="how often to time each group")
    options = parser.parse_args()
    if options.passes < 1:
        parser.error("--passes must be at least 1")
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group: {', '.join(unknown)}")
    multiprocessing.set_forkserver_preload(["agents", "wsc_envs", "ipa_envs"])
    for group in options.groups or GROUPS:
        rows = [row for row in GROUPS[group]() if options.only in row.name]
        in_env_steps = any(row.agents > 1 for row in rows)
        if rows:
            units = ["Env steps/s"] * in_env_steps + ["Agent steps/s"] if rows[0].agents else ["Time"]
            header = ["", *units, "Fastest peer", "Ratio", "Peak MB"]
            print(f"\n## {group.capitalize().replace('_', ' ')}\n")
            print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
        timings = fastest_timings(rows, options.peers, options.passes)
        for row in rows:
            print(line(row, timings, in_env_steps), flush=True)


if __name__ == "__main__":
    main()
