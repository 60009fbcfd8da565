"""Decode image, volume and audio files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Re-raise any error from reading `path` as a ValueError that names the file."""
    try:
        yield
    except (ImportError, Warning):
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged files.
        raise ValueError(f"Cannot read {path}: {error}") from error
