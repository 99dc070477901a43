"""Every script in examples/ runs, here or in the test that is named for it."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT_FORMS = {
    "draw_envs.py": "pictures vacation",
    "market_studies.py": "--study decay --episodes 50000 --seeds 1",
    "marketplace_studies.py": "--quick",
    "matrix_games.py": "--seeds 2 --episodes 50",
    "network_studies.py": "--quick",
    "ppo_marketplace.py": "1000",
    "ppo_report.py": "--only Congestion --scale 0.01 --runs 1",
}
ELSEWHERE = {
    "my_agent.py",
    "rllib_masked.py",
    "torchrl_ppo.py",
    "benchmarl_team.py",
}  # test_suite, test_frameworks


@pytest.mark.parametrize("script", sorted({path.name for path in EXAMPLES.glob("*.py")} - ELSEWHERE))
def test_an_example_runs_and_gives_something(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, *SHORT_FORMS.get(script, "").split()])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert capsys.readouterr().out.strip() or any(tmp_path.rglob("*.gif"))
