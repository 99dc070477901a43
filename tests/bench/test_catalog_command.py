import json

import pytest
import typer
from typer.testing import CliRunner

from servicezoo_bench.commands.catalog import catalog


@pytest.fixture
def run():
    app = typer.Typer()
    app.command()(catalog)
    return lambda *arguments: (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    )


def test_the_summary_as_json_and_as_text(run, tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("name,task,RT (ms),cost\n[bold]a,pay,100,1\nb,pay,300,2\n")
    result = json.loads(run(path, "--columns", "RT=response_time", "--units", "cost=EUR", "--json"))
    assert result["n_services"] == 2
    assert result["mean"] == {"response_time": 200, "cost": 1.5}
    assert result["units"] == {"response_time": "ms", "cost": "EUR"}
    assert result["tasks"] == {"pay": 2}
    assert "[bold]a" in run(path)
    with pytest.raises(ValueError, match="ATTRIBUTE=UNIT"):
        run(path, "--units", "ms")


def test_naming_columns_once_gives_a_copy_that_needs_no_options(run, tmp_path):
    path, copy = tmp_path / "bare.csv", tmp_path / "catalog.csv"
    path.write_text("100,7,=cmd()\n300,8,b\n")
    with pytest.raises(ValueError, match="--columns"):
        run(path)
    options = "--columns", "latency (ms),,name", "--out", tmp_path
    assert run(path, *options, "--json") == run(copy, "--json")
    assert "'=cmd()" in copy.read_text()
    with pytest.raises(FileExistsError):
        run(path, *options)


def test_rows_with_gaps_are_counted_and_sites_are_copied(run, tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("name,region,cost\na,eu,1\nb,us,\nc,us,3\n")
    with pytest.raises(ValueError, match="--drop-incomplete"):
        run(path)
    with pytest.warns(UserWarning, match="1"):
        assert "Left out 1 row" in run(path, "--drop-incomplete", "--out", tmp_path)
    assert json.loads(run(tmp_path / "catalog.csv", "--json"))["sites"] == {"eu": 1, "us": 1}


@pytest.mark.parametrize(("statistic", "slowest"), [("mean", 3), ("50", 2), ("100", 6)])
def test_measured_times_become_a_catalog(run, statistic, slowest, tmp_path):
    (tmp_path / "rt.txt").write_text("1\t0.5\n2\t-1\n6\t0.5\n")
    run(tmp_path / "rt.txt", "--measured", statistic, "--out", tmp_path)
    result = json.loads(run(tmp_path / "catalog.csv", "--json"))
    assert (result["max"], result["units"]) == ({"response_time": slowest}, {"response_time": "s"})
