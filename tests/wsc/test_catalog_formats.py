"""Price lists, gaps, JSON and ARFF, as people really have them."""

import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from wsc_envs.catalogs import Catalog, Measurements, draw_services, load_catalog, probability_unit

DATA = Path(__file__).parent / "data" / "catalogs"
ARFF = "@relation r\n@attribute name string\n@attribute cost numeric\n@attribute tier {b,a}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        (tmp_path / "services").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return load_catalog(tmp_path / "services", **options)

    return read


def test_the_price_list():
    catalog = load_catalog(DATA / "prices.csv")
    assert (catalog["price"].tolist(), catalog.units["price"]) == ([0.025, 0.13, 1.04], "$")


@pytest.mark.parametrize(
    ("heading", "cells", "values", "unit"),
    [
        ("price", ["1.250,50 €", "0,13 €"], [1250.5, 0.13], "€"),
        ("price", ["USD 1.5", "2 USD"], [1.5, 2], "USD"),
        ("price", ["US$1,200.50", "0"], [1200.5, 0], "US$"),
        ("rebate", ["-£1", "£-2.5"], [-1, -2.5], "£"),
        ("Price (USD per call)", ["$1", "$ 2"], [1, 2], "USD per call"),
    ],
)
def test_currencies(read, heading, cells, values, unit):
    catalog = read(f"name;{heading}\na;{cells[0]}\nb;{cells[1]}\n")
    assert (catalog.values.ravel().tolist(), *catalog.units.values()) == (values, unit)


def test_a_spreadsheets_currency_is_its_unit(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["price", "time"], [1.234, 5], [2, 6.5]):
        book.active.append(row)
    book.active["A2"].number_format = book.active["A3"].number_format = "#,##0.00 [$€-407]"
    book.save(file)
    catalog = read(file.getvalue())
    assert (catalog["price"].tolist(), catalog.units["price"]) == ([1.234, 2], "€")


def test_gaps_are_refused_until_the_user_drops_them():
    with pytest.raises(ValueError, match=r"line 3: price is 'N/A'.*drop_incomplete"):
        load_catalog(DATA / "gaps.csv")
    with pytest.warns(UserWarning, match="left out 1 of 3 rows"):
        catalog = load_catalog(DATA / "gaps.csv", drop_incomplete=True)
    assert (catalog.names.tolist(), catalog.n_dropped) == (["small", "large"], 1)
    assert catalog.values.tolist() == [[0.025, 10], [1.04, 300]]


@pytest.mark.parametrize("row", ["a,t,,1", "a,t,1", "a,t,?,NaN", "a,t,-1,1", "a,,1,1", "a,t,1,null"])
def test_every_kind_of_gap_is_dropped_even_from_the_first_row(read, row):
    with pytest.warns(UserWarning, match="left out 1 of 2"):
        catalog = read(f"name,task,latency,carbon\n{row}\nb,t,2,3\n", drop_incomplete=True)
    assert (catalog.names.tolist(), catalog.values.tolist()) == (["b"], [[2, 3]])


def test_dropping_gaps_hides_no_other_fault(read):
    with pytest.raises(ValueError, match="line 3: cost is '1O'"):
        read("name,cost\na,\nb,1O\nc,2\n", drop_incomplete=True)
    with pytest.raises(ValueError, match="every row has a gap"):
        read("name,cost,time\na,,1\nb,2,\n", drop_incomplete=True)


RECORDS = json.loads((DATA / "records.json").read_text())
JSON_LAYOUTS = {
    "list": (DATA / "records.json").read_text(),
    "wrapped": json.dumps({"count": 2, "tags": ["x"], "services": RECORDS}, indent=1),
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "reordered": json.dumps([RECORDS[0], dict(reversed(RECORDS[1].items()))]),
    "nested": json.dumps([{"name": one["name"], "qos": one | {"name": None}} for one in RECORDS]).replace(
        '"name": null, ', ""
    ),
}


@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_json_records(read, layout):
    catalog = read(JSON_LAYOUTS[layout])
    assert (catalog.names.tolist(), catalog.attributes) == (["Ash", "Birch"], ("response_time", "cost"))
    assert catalog.values.tolist() == [[120, 2], [80, 3]]


def test_a_typed_number_keeps_its_value_beside_text_with_a_decimal_comma():
    with pytest.raises(ValueError, match="decimal mark"):
        load_catalog([{"cost": "1,5", "time": 1.234}])


def test_arff_by_its_specification():
    catalog = load_catalog(DATA / "by-the-spec.arff")
    assert catalog.names.tolist() == ["Ash tree", "# 2", "Cedar"]
    assert catalog.attributes == ("response_time", "carbon")
    assert catalog.values.tolist() == [[120, 5], [80, 6], [95, 7]]


def test_sparse_arff_weights_and_escapes(read):
    catalog = read(ARFF + "{0 'it\\'s 5%, {ok}', 2 a}\n{1 2.5,0 x}, {3}\n'#3',4,a,{0.5}\n")
    assert catalog.names.tolist() == ["it's 5%, {ok}", "x", "#3"]
    assert catalog.values.tolist() == [[0], [2.5], [4]]


REFUSED = {
    "line 7: carbon is empty": (DATA / "mostly-missing.arff").read_text(),
    "line 2: carbon is 'N/A'": "name,cost,carbon\na,1,N/A\nb,2,N/A\nc,3,5\n",
    "line 2: cost is 'N/A'": "cost\nN/A\n1\n2\n",
    "line 3: price is '€2', in another unit": "name,price\na,$1\nb,€2\n",
    "stated to be in EUR": "name,price (EUR)\na,$1\nb,$2\n",
    "line 6: 4 values, but 3 attributes": ARFF + "Ash tree,1,a\n",
    "line 6: a quotation mark is not closed": ARFF + "'Ash,1,a\n",
    "line 6: a sparse ARFF row": ARFF + "{3 1}\n",
    "line 4: .*found 'relational'": ARFF.replace("{b,a}", "relational"),
    "record 2: cost is empty": '[{"cost": 1}, {}]',
    "record 1: need a list of records": "[[1, 2]]",
    "must hold a list of records": '{"Ash": {"cost": 1}}',
    "appears twice": '[{"cost": 1, "cost": 2}]',
    "line 2 is not valid JSON": '[{"cost": 1},\n',
    "line 1 is not valid JSON": '// exported\n[{"cost": 1}]',
    "nested too deeply": "[" * 100_000,
    "holds no services": "[]",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_could_be_misread_is_refused(read, message):
    with pytest.raises(ValueError, match=f"services.*{message}"):
        read(REFUSED[message])


def test_a_probabilitys_unit_is_never_guessed_from_one_value():
    catalog = load_catalog(DATA / "fractions-and-one-above.csv")
    with pytest.raises(ValueError, match=r"0\.97 for Ash and 1\.01 for Cedar.*--unit"):
        probability_unit(catalog, "reliability", assume_fractions=True)
    with pytest.raises(ValueError, match=r"Cedar is 1\.01"):
        probability_unit(catalog.with_units({"reliability": "fraction"}), "reliability")
    assert probability_unit(catalog.with_units({"reliability": "%"}), "reliability") == "%"
    assert probability_unit(Catalog({"uptime": [0, 99]}), "uptime") == "%"
    assert probability_unit(Catalog({"uptime": [0.5, 1]}), "uptime", assume_fractions=True) == "fraction"


def test_measurements_become_a_catalog_without_their_stand_ins():
    times = np.random.default_rng(0).uniform(0.1, 5, (6, 4, 3))
    times[:, 1], times[:, 2, 1:], times[:3, 3] = np.nan, np.nan, np.nan
    times[:, 0, 1] = np.nan
    measurements, kept = Measurements(times), times[:, [0, 2, 3]]
    mean, slow = measurements.to_catalog(), measurements.to_catalog(percentile=95)
    assert mean["response_time"] == pytest.approx(np.nanmean(kept, axis=(0, 2)))
    assert slow["response_time"] == pytest.approx(np.nanpercentile(kept, 95, axis=(0, 2)))
    assert (mean.names.tolist(), mean.units) == ([f"service-{n}" for n in (0, 2, 3)], {"response_time": "s"})
    with pytest.raises(ValueError, match="pass 95"):
        measurements.to_catalog(percentile=0.95)


def test_sites_follow_their_services(read):
    catalog = read("Region,name,cost\neu,a,1\nus,b,2\n")
    assert (catalog.names.tolist(), catalog.take([1, 0]).sites.tolist()) == (["a", "b"], ["us", "eu"])
    assert draw_services(catalog, 3, seed=0).sites is None
