"""Atomic file replacement: a reader sees the old content or the new content, never a partial write."""

import os
import shutil
from pathlib import Path

from betahat.errors import BetahatError


def as_path(path: str | os.PathLike[str]) -> Path:
    """Validate `path` and expand a leading `~`."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise BetahatError(f"path must be the name of a file, not {path!r:.60}.")
    return Path(os.path.expanduser(path))


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write `content` to a temporary file in the same directory, and rename that file to `path`."""
    target_path = Path(os.path.realpath(as_path(path)))
    temporary_path = target_path.parent / f".betahat-{os.urandom(8).hex()}.tmp"
    try:
        if target_path.exists() and not target_path.is_file():
            raise BetahatError(f"{path} is not a regular file. Give the name of a file to write.")
        try:
            with temporary_path.open("xb") as file:
                if target_path.exists():
                    shutil.copymode(target_path, temporary_path)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise BetahatError(f"{path} cannot be written: {error.strerror}.") from error
