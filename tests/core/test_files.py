import subprocess
import sys

import numpy as np
import pytest

from servicezoo_core.io import files


def test_nothing_is_overwritten_unasked(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(FileExistsError):
        files.write_text(tmp_path / "a", "new")
    assert (tmp_path / "a").read_text() == "old"
    files.write_text(tmp_path / "a", "new", overwrite=True)
    assert (tmp_path / "a").read_text() == "new"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    code = (
        "import resource; from servicezoo_core.io.files import write_text;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_text('a', 'x' * 9999, overwrite=True)"
    )
    result = subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "OSError" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n"a": 1,\n}', "line [23]: not valid JSON"),
        (b'{"a": 1, "a": 2}', "'a' appears twice"),
        (b"[" * 100_000, "nested too deeply"),
        ('{\n"a": "\xe9"}'.encode("cp1252"), "line 2: not UTF-8"),
    ],
    ids=["comma", "twice", "deep", "encoding"],
)
def test_bad_json_names_its_file_and_fault(data, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(ValueError, match=f"bad.json.*{message}"):
        files.read_json(tmp_path / "bad.json")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 256 MiB"):
        files.read_text(tmp_path / "big")


def test_an_archive_that_holds_a_pickle_or_is_damaged_is_refused(tmp_path):
    path = tmp_path / "a.npz"
    files.save_archive(path, "thing", 1, {"n": 1}, {"x": np.arange(3)})
    header, arrays = files.load_archive(path, "thing", 1)
    assert (header["n"], arrays["x"].tolist()) == (1, [0, 1, 2])
    with pytest.raises(ValueError, match="not a gadget file"):
        files.load_archive(path, "gadget", 1)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged"):
        files.load_archive(path, "thing", 1)
    np.savez(path, header=np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        files.load_archive(path, "thing", 1)
