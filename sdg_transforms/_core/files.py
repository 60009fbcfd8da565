"""Write files that a kill or a full disk cannot corrupt, and name the file in every error."""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`. If that fails or is interrupted, the old file stays intact."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        message = f"Cannot write {path}, which is unchanged: {error.strerror}."
        raise OSError(error.errno, message) from error
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def naming_errors(what: object) -> Iterator[None]:
    """Say `what` was being written, in an error such as a full disk that names no file."""
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(error.errno, f"Cannot write {what}: {error.strerror}.") from error


def memory_mapped(contents: Iterable[bytes]) -> np.ndarray:
    """Join `contents` in a temporary file, so that they need not fit in memory, and map it."""
    what = f"a temporary file in {tempfile.gettempdir()} (TMPDIR chooses the folder)"
    with naming_errors(what), tempfile.TemporaryFile() as file:
        file.writelines(contents)  # On a full disk this raises, whereas a memory map would crash.
        file.flush()
        return np.memmap(file, mode="r+") if file.tell() else np.empty(0, np.uint8)


def remove_partial_files(folder: Path) -> None:
    for path in folder.glob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Raise OSError if files could not be written into `folder`. The folder is not created."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        cause = f"Cannot write to {folder}: {error.strerror} ({existing})."
        raise type(error)(f"{cause} Choose another output path.") from error


def refuse_existing(paths: list[Path], overwrite: bool) -> None:
    if (taken := [path for path in paths if path.exists()]) and not overwrite:
        fix = "Choose another output path, or replace it with --overwrite (overwrite=True)."
        raise FileExistsError(f"{taken[0]} already exists. {fix}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, Warning):
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged files.
        raise ValueError(f"Cannot read {path}: {error}") from error
