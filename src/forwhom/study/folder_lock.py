"""One run at a time in an output folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from forwhom.core.errors import InputError


@contextmanager
def locked(folder: Path, subfolders: Iterable[str] = ()) -> Iterator[None]:
    """Hold the folder, which is made if need be and taken away again if it stays empty.

    The system lets go of the lock if the process dies. Blocks may nest.
    """
    paths = [*(folder / name for name in subfolders), folder, *folder.parents]
    absent = [path for path in paths if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.resolve() / ".forwhom.lock", blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run of forwhom is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows removes it on release instead
                Path(lock.lock_file).unlink()
        lock.release()
        for path in absent:
            with suppress(OSError):
                path.rmdir()
