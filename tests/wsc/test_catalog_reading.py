import io
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from wsc_envs.catalogs import load_catalog, tables

HEADINGS = (
    "Response Time,Availability,Throughput,Successability,Reliability,Compliance,Best Practices,Latency,"
    "Documentation,Service Name,WSDL Address"
).split(",")
ATTRIBUTES = tuple(heading.lower().replace(" ", "_") for heading in HEADINGS[:9])
VALUES = [
    [1210.5, 91, 6.25, 93, 70, 89, 81, 40.5, 12],
    [95, 64, 18.5, 66, 58, 100, 77, 3, 90],
    [333.125, 99, 2, 100, 80, 78, 85, 120.75, 5],
]
NAMES = ["Maps", "Météo", "Maps"]
ROWS = [[*values, name, "http://example.org/?wsdl"] for values, name in zip(VALUES, NAMES, strict=True)]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, contents in members.items():
            zipped.writestr(name, contents)
    return file.getvalue()


def workbook(*sheets, percent=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in percent:
            sheet[cell].number_format = "0.0%"
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "services"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return load_catalog(path, **options)

    return read


ARFF = (
    "% made up\n@RELATION qws\n" + "".join(f"@attribute '{name}' numeric\n" for name in HEADINGS) + "@DATA\n"
)
LAYOUTS = {
    "published": text(ROWS, end="\r\n"),
    "banner": "####\r\n\r\n## 3 services, 9 metrics\t##\n## (1) time, (2) uptime\n" + text(ROWS),
    "title": "Measured services,2008\n\n" + text(ROWS),
    "commas in an address": text(ROWS).replace("?wsdl", "~raw,r=1.2/a", 1),
    "version 1": text([*row[:9], 70, 2, *row[9:]] for row in ROWS),
    "header and BOM": "\ufeff" + text([HEADINGS, *ROWS]),
    "commented header": "# " + text([HEADINGS[::-1], *(row[::-1] for row in ROWS)]),
    "repeated header": text([HEADINGS, ROWS[0], [], HEADINGS, *ROWS[1:]]),
    "semicolons": "Services\n\n" + text([HEADINGS, *ROWS], ";").replace(".", ",").replace("1210", "1.210"),
    "tabs and CR": text([[heading.upper() for heading in HEADINGS], *ROWS], "\t", "\r"),
    "spaces": text(ROWS, "  "),
    "thousands": text([HEADINGS, *ROWS]).replace("1210.5", '"1,210.5"'),
    "padded": text([[*row, "", ""] for row in (["Title"], [], HEADINGS, *ROWS, [])]),
    "index": text([["", *HEADINGS], *([number, *row] for number, row in enumerate(ROWS))]),
    "extra columns": text([["ID", "WsRF", "Note", *HEADINGS], *([7, 70, "ok", *row] for row in ROWS)]),
    "arff": ARFF + text(ROWS).replace("Maps", "'Maps'"),
    "arff, with commas in an address": ARFF + text(ROWS).replace("?wsdl", "~raw,r=1.2/a", 1),
    "zip": archive({"qws/qws.txt": text(ROWS), "qws/Readme.txt": "1,2", "__MACOSX/qws/._qws.txt": ""}),
    "xlsx": workbook([["Notes"]], [["Title"], [], HEADINGS, *ROWS]),
    "xlsx in zip": archive({"qws.xlsx": workbook(ROWS)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_services(read, layout):
    catalog = read(LAYOUTS[layout])
    assert sorted(catalog.attributes) == sorted(ATTRIBUTES)
    assert catalog.select(ATTRIBUTES).values.tolist() == VALUES
    assert catalog.names.tolist() == NAMES
    assert (catalog.units["latency"], catalog.units["reliability"]) == ("ms", "%")


def test_dataframes():
    frame = pd.DataFrame(ROWS, columns=HEADINGS)
    for source in (frame, frame.set_index("Service Name"), pd.DataFrame(ROWS)):
        catalog = load_catalog(source)
        assert catalog.values.tolist() == VALUES
        assert catalog.names.tolist() == NAMES
    assert load_catalog(pd.DataFrame({"cost": [1, 2]}, index=["a", "b"])).names.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="row 1: cost is empty"):
        load_catalog(pd.DataFrame({"cost": [1, None], "time": [1, 2]}))
    with pytest.raises(ValueError, match="took a row of data for the header"):
        load_catalog(pd.read_csv(io.StringIO(text(ROWS))))


def test_tasks_and_units(read):
    contents = "Task,Service,Time (s),Availability,Cost\n1,#1 Maps,0.5,99%,3\n2,Pay,1.5,95.5%,4\n"
    catalog = read(contents, units={"cost": "EUR"})
    assert catalog.tasks.tolist() == ["1", "2"]
    assert catalog.names.tolist() == ["#1 Maps", "Pay"]
    assert catalog.values.tolist() == [[0.5, 99, 3], [1.5, 95.5, 4]]
    assert catalog.units == {"time": "s", "availability": "%", "cost": "EUR"}


def test_units_are_never_guessed(read):
    assert read("availability\n0.95\n").units == {"availability": None}
    scaled = [[value / 2000 for value in row] for row in VALUES]
    assert set(read(text([HEADINGS[:9], *scaled])).units.values()) == {None}


def test_a_spreadsheet_percentage_is_read_as_shown(read):
    catalog = read(workbook([["availability"], [0.955], [0.07]], percent=["A2", "A3"]))
    assert (catalog["availability"].tolist(), catalog.units) == ([95.5, 7], {"availability": "%"})


def test_columns_name_pick_or_rename(read):
    named = read("1,2,3,a\n4,5,6,b\n", columns=["Cost (EUR)", None, "latency", "name"])
    assert (named.values.tolist(), named.units) == ([[1, 3], [4, 6]], {"cost": "EUR", "latency": None})
    contents = "RT (ms),cost,score\n1,2,\n4,5,6\n"
    assert read(contents, columns=["cost", "rt"]).values.tolist() == [[2, 1], [5, 4]]
    renamed = read(contents, columns={"RT": "response_time", "score": None})
    assert renamed.units == {"response_time": "ms", "cost": None}
    with pytest.raises(ValueError, match="a dict renames"):
        read(contents, columns=["a", "b", "c"])
    for columns in (["a", "b"], ["a", "b", "c", "d"]):
        with pytest.raises(ValueError, match=f"line 1: 3 cells, but {len(columns)} column names"):
            read("1,2,3\n", columns=columns)


REFUSED = {
    "no column names.*columns=.*--columns": text(row[:4] for row in ROWS),
    "9 columns and no column names": text(VALUES),
    "12 columns and no column names": text([number, *row] for number, row in enumerate(ROWS)),
    "availability would reach": text([row[1], row[0], *row[2:]] for row in ROWS),
    "throughput would be above": text([row[0], row[2], row[1], *row[3:]] for row in ROWS),
    "line 2: documentation is 'Météo'": text([ROWS[0], ROWS[1][1:], ROWS[2]]),
    "line 2: 12 cells, but 11": text([ROWS[0], [5, *ROWS[1]], ROWS[2]]),
    "line 3: cost is 'NaN'": "cost,time\n1,2\nNaN,3\n",
    "line 2: cost is 'n/a'": "name,cost\na,n/a\nb,1\nc,2\n",
    "line 3: latency is -1": "latency\n5\n-1\n",
    "line 2: 3 cells, but 2": "cost,time\n1,5,2\n1,2\n",
    "whether that is 1234 or 1.234": "cost;time\n1.234;5\n",
    "line 3: cost is '2.5', not .* mark ','": "cost;time\n1,5;5\n2.5;5\n",
    "line 3: time is '2 s', in another unit": "time,cost\n900 ms,1\n2 s,1\n",
    "line 4: 'Average' looks like a summary": "name,cost\na,1\nb,3\nAverage,2\n",
    "line 3: the task is empty": "task,cost\na,1\n,3\n",
    "column 2 has values but no name": "cost,,time\n1,2,3\n",
    "two columns are named": "cost,cost\n1,2\n",
    "line 2: .*stray quotation mark": 'name,cost\n"a,1\nb,2\n',
    "line 2: not UTF-8": "name,cost\nMétéo,1\n".encode("cp1252"),
    "holds no services": "name,cost\n",
    "several tables": archive({"a.csv": "", "b.csv": ""}),
    "damaged": archive({"a.csv": text(ROWS)})[:60],
    "damaged or encrypted": LAYOUTS["zip"][:50] + LAYOUTS["zip"][60:],
    "several sheets": workbook(ROWS, ROWS),
    "cannot be read as an xlsx": archive({"xl/workbook.xml": "<"}),
    "line 2: longer than the limit": "1 2\n" + "11 " * 30_000,
    "limit of 1,024 columns": text([[1] * 1025]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_could_be_misread_is_refused(read, message):
    with pytest.raises(ValueError, match=f"services.*{message}"):
        read(REFUSED[message])


def test_sizes_are_checked_before_unpacking(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        read(archive({"a.csv": "1\n" * 1000}))
    with pytest.raises(ValueError, match="larger than the limit"):
        read("1\n" * 1000)


def test_reading_and_extending_text_loads_no_heavy_library(tmp_path):
    path = tmp_path / "services.txt"
    path.write_bytes(text(ROWS).encode())
    script = (
        "import sys; from wsc_envs.catalogs import *; draw_services(load_catalog(sys.argv[1]), 9, 0); "
        "assert not {'pandas', 'scipy.stats', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
