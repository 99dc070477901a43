"""Reading users' files within limits, and writing ours so that nothing is lost."""

import contextlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from servicezoo_core.checks import fits_memory

FilePath = str | os.PathLike[str]
MAX_FILE_BYTES = 256 * 2**20


@contextlib.contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Put the file's name in front of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    if Path(path).stat().st_size > limit:
        raise ValueError(f"{path} is larger than the limit of {limit / 2**20:g} MiB")
    return Path(path).read_bytes()


def decode(data: bytes, path: FilePath) -> str:
    """UTF-8 text, with or without a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_text(path: FilePath, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key, where JSON would keep the last."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} appears twice in one object")
        result[key] = value
    return result


def read_json(path: FilePath, limit: int = MAX_FILE_BYTES) -> Any:
    text = read_text(path, limit)
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{path}: the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def check_format(header: Any, path: FilePath, kind: str, version: int) -> None:
    """Require `{"format": "servicezoo.<kind>", "version": 1..version}`."""
    stated = header.get("format") if isinstance(header, dict) else None
    if stated != f"servicezoo.{kind}":
        if isinstance(stated, str) and stated.startswith("servicezoo."):
            raise ValueError(
                f"{path} is not a {kind} file, but a {stated!r:.40} one. The manual's page on file formats "
                "says what reads that."
            )
        raise ValueError(f'{path} is not a {kind} file: it lacks "format": "servicezoo.{kind}"')
    found = header.get("version")
    if type(found) is not int or found < 1:
        raise ValueError(f'{path}: "version" must be a whole number from 1 to {version}, not {found!r}')
    if found > version:
        raise ValueError(f"{path} has format version {found}; this release reads up to {version}. Upgrade.")


@contextlib.contextmanager
def atomic_write(path: FilePath, *, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """Open a file that appears whole or not at all, and replaces another only when asked."""
    path = Path(path)
    if not overwrite and path.exists():
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: FilePath, text: str, *, overwrite: bool = False) -> None:
    with atomic_write(path, overwrite=overwrite) as file:
        file.write(text.encode())


def save_archive(
    path: FilePath,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    overwrite: bool = False,
) -> None:
    """Write an .npz of plain arrays with a versioned JSON header."""
    text = json.dumps({"format": f"servicezoo.{kind}", "version": version, **header})
    contents: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with atomic_write(path, overwrite=overwrite) as file:
        np.savez_compressed(file, allow_pickle=False, **contents)


def load_archive(path: FilePath, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read what `save_archive` wrote. The caller still checks each array before compiled code sees it."""
    damage = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, MemoryError)
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                members: list[zipfile.ZipInfo] = archive.zip.infolist()  # type: ignore[union-attr]
                fits_memory("its contents", sum(member.file_size for member in members), "")
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
            header = json.loads(arrays.pop("header").tobytes())
        except (*damage, OSError) as error:
            raise ValueError(f"{path} is damaged or not a {kind} file: {error}") from None
    check_format(header, path, kind, version)
    return header, arrays
