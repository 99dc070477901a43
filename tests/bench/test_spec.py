"""What a spec may say, and how a mistake in it is refused."""

import re

import pytest

from servicezoo_bench import bench
from servicezoo_bench.sweep.plan import plan
from servicezoo_bench.sweep.spec import SHIPPED, find_spec, parse_spec, read_spec, shipped_specs


def env(name="wsc/team-v0", **keys):
    return {"envs": [{"id": name, **keys}]}


def learner(use="q-learning", **keys):
    return {"learners": ["sarsa", {"use": use, **keys}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episods": 5}, "Did you mean 'episodes'"),
        ({"experiments": [{"seed": 5}]}, "experiments 1: unknown key 'seed'. Did you mean 'seeds'"),
        ({"metrics": ["deviaton"]}, "Did you mean 'deviation'"),
        ({"compare": "qlearning"}, "Did you mean 'q-learning'"),
        (env("wsc/taem-v0"), "Did you mean 'wsc/team-v0'"),
        (env(setings={}), "envs 1: unknown key 'setings'. Did you mean 'settings'"),
        (env(settings={"n_state": 5}), "Did you mean 'n_states'"),
        (env("wsc/sla-v0", settings={"tightnes": 0.5}), "Did you mean 'tightness'"),
        (env("ipa/market-v0", settings={"n_client": 2}), "Did you mean 'n_clients'"),
        (
            env(grid={"n_states": [6, 0]}),
            "'wsc/team-v0, n_states=0' with learner 'q-learning': n_states must be",
        ),
        (env(test={"pol": "test"}), "Did you mean 'pool'"),
        (env(settings={"catalog": "absent.csv"}), "no file 'absent.csv'"),
        (env(settings={"noise": float("nan")}), "cannot be recorded"),
        (env(settings={"n_states": 5}, grid={"n_states": [6]}), "both settings and grid"),
        (env(grid={"n_states": 6}), "should be a valid list"),
        (env(grid={"n_states": [*range(999)], "n_services": [*range(999)]}), "past the limit"),
        (env(grid={"n_agents": [1, 2]}) | learner(env={"n_agents": 1}), "which the env's grid varies"),
        (learner("multi_sarsa"), "Did you mean 'multi-sarsa'"),
        (learner("sarsa"), "a name of its own"),
        (learner(3), "learners 2, use: need a learner's name"),
        (learner(settings={"alfa": 0.1}), "Did you mean 'alpha'"),
        (learner(settings={"seed": 1}), "the runner's to set"),
        (learner("my_agnet:Agent"), "Did you mean 'my_agent'"),
        (learner("my_agent.py:Agent"), "not a module's name"),
        (learner("my_agent:Agnet"), "Did you mean 'Agent'"),
        (learner("my_agent:Agent", settings={"acton": 1}), "Did you mean 'action'"),
        (learner("ppo", settings={"learning_rte": 1}), "Did you mean 'learning_rate'"),
        (learner("sac"), "cannot choose from Discrete"),
        (learner("genetic"), "no genetic baseline"),
        (learner("market-experiment"), "needs a market env"),
        ({"invocations": 5, "episodes": 5}, "either episodes or invocations"),
        ({"episodes": "5"}, "episodes: should be a valid integer"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": 10**12}, "from 1 to 10,000"),
        ({"quick": {"episods": 1}}, "Did you mean 'episodes'"),
        ({"version": 2}, "version"),
        (learner(tune={"alfa": [0.1]}), "Did you mean 'alpha'"),
        (learner(tune={"alpha": [0.1]}, grid={"alpha": [0.2]}), "alpha is tuned"),
        (learner(tune={"alpha": [0.1]}) | {"tuning": {"seeds": [1]}}, "both tuned on and reported"),
        ({"tuning": {"maximize": "normalised"}}, "Did you mean 'normalized'"),
        (learner("ippo"), "give steps, not episodes"),
        (learner("team", settings={"agent_0": "sarsa"}), "no member for agent_1"),
        (learner("team", settings={"agnet_0": "sarsa"}), "Did you mean 'agent_0'"),
        (env("my_agent:Absent-v0"), "unknown env 'Absent-v0'"),
        ({"experiments": [{}, {}]}, "two experiments are called"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(project, small_spec, change, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        bench(small_spec(**change), "out", workers=1)
    assert not (project / "out").exists()


def test_grids_multiply_and_experiments_inherit(small_spec, tmp_path):
    document = small_spec(
        **env(name="wsc/team-v0", grid={"n_states": [5, 6], "n_agents": [1, 2]}),
        learners=[{"use": "sarsa", "name": "S", "grid": {"alpha": [0.1, 0.5]}, "max_seeds": 1}],
        experiments=[{"name": "a"}, {"name": "b", "invocations": 70, "envs": ["wsc/vacation-v0"]}],
    )
    cells = plan(parse_spec(document), tmp_path, {}, 10)
    assert len(cells) == 4 * 2 + 2
    assert (cells[3].env, cells[3].learner) == ("wsc/team-v0, n_states=5, n_agents=2", "S, alpha=0.5")
    (job,) = cells[3].jobs
    assert job.config["env_settings"] == {"n_states": 5, "n_agents": 2}
    assert (job.config["seed"], job.config["budget"]) == (10, {"episodes": 40})
    assert cells[-1].jobs[0].config["budget"] == {"invocations": 70}


def test_quick_shortens_by_default_or_as_the_spec_says(small_spec):
    (short,) = parse_spec(small_spec(seeds=9), quick=True).experiments
    assert (short.seeds, short.budget) == ([0, 1], {"episodes": 4})
    (short,) = parse_spec(small_spec(quick={"invocations": 7}), quick=True, seeds=3).experiments
    assert (short.seeds, short.budget) == ([0, 1, 2], {"invocations": 7})


def test_a_spec_as_windows_saves_it(project):
    (project / "data").mkdir()
    (project / "services.csv").rename(project / "data" / "services.csv")
    text, path = (project / "spec.toml").read_text(), project / "windows.toml"

    def keys(spelling):
        path.write_text(text.replace('"services.csv"', spelling), "utf-8-sig", newline="\r\n")
        return [cell.jobs[0].key for cell in plan(parse_spec(read_spec(path)), project, {}, 0)]

    assert keys(r"'data\services.csv'") == keys('"data/services.csv"')
    with pytest.raises(ValueError, match=r"line 6.*single quotes"):
        keys(r'"data\services.csv"')
    path.write_text(text, "utf-16")
    with pytest.raises(ValueError, match="Save the file as UTF-8"):
        read_spec(path)


@pytest.mark.parametrize("name", shipped_specs())
def test_a_shipped_spec_is_found_by_name_and_plans(name, tmp_path):
    assert find_spec(name) == SHIPPED / f"{name}.toml"
    cells = plan(parse_spec(read_spec(find_spec(name))), tmp_path, {}, 0)
    assert all(0 <= job.config["seed"] < 100 for cell in cells for job in cell.jobs)  # 100 up tuned defaults
    with pytest.raises(ValueError, match=f"Did you mean '{name}'"):
        find_spec(name + "x")
