"""Writing one file whole or not at all, and never over a file that forwhom did not write."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from forwhom.core.errors import InputError


def check_replaceable(path: Path, is_ours: Callable[[Path], bool], what: str) -> None:
    """Refuse a path that cannot take `what`. It is quick, so call it before the long work."""
    with _explained(path):
        if os.path.lexists(path) and not (path.is_file() and is_ours(path)):
            raise InputError(
                f"{path} exists and is not {what}, so it was left alone. "
                "Choose another name, or move it away."
            )
        with tempfile.TemporaryFile(dir=next(each for each in path.parents if each.exists())):
            pass


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool], what: str) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of `path` once the block has ended well."""
    check_replaceable(path, is_ours, what)
    partial = path.with_name(f".forwhom-{secrets.token_hex(6)}")
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            check_replaceable(path, is_ours, what)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Nothing there has changed. "
            "Put that right, or choose another place."
        ) from None
