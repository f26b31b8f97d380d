"""The output folder. It changes whole or not at all, and only in files that forwhom wrote."""

import hashlib
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from forwhom.core.errors import InputError
from forwhom.report.blocks import Report
from forwhom.report.disclosure import Count, Counts, Disclosure
from forwhom.study.folder_lock import locked
from forwhom.study.study_file import StudyFile, checksum
lazy from forwhom.report.page import render

FORMAT = 1
# The checksum of each file written, by which a later run knows what it may replace.
MANIFEST = ".forwhom.json"
_FOLDERS = ("tables", "figures")
_STUDY, _RESULTS = "study.toml", "results.json"
_PAGES = ("report.html", "supplement.html", "report.docx")


def write_output(
    out: str | os.PathLike,
    report: Report,
    results: Mapping[str, Any],
    study: StudyFile,
    overwrite: bool = False,
) -> Path:
    """Write the report's files, results.json and study.toml, and return the folder."""
    folder = Path(out).expanduser()
    disclosure = Disclosure(study.options["min_cell"])
    numbers = {"format": FORMAT, "command": study.command, **plain(results, disclosure)}
    text = json.dumps(numbers, indent=1, ensure_ascii=False, allow_nan=False)
    with reserved(folder, study, overwrite):
        # The study file cannot tell one frame, or one learner, from another. The results can.
        if not (study.is_complete or overwrite or _may_hold(folder / _RESULTS, text)):
            raise _other_study(folder)
        files = {**render(report, disclosure), _RESULTS: text}
        if not _is_users_copy(folder, study):
            files[_STUDY] = study.text(folder)
        with _explained(folder):
            _replace(folder, {k: _as_bytes(k, each) for k, each in files.items()}, overwrite)
    return folder


def _as_bytes(name: str, content: str | bytes) -> bytes:
    if isinstance(content, bytes):
        return content
    # Spreadsheets take a file for UTF-8 only if it has the byte-order mark.
    return content.encode("utf-8-sig" if name.endswith(".csv") else "utf-8", "replace")


@contextmanager
def reserved(out: str | os.PathLike, study: StudyFile, overwrite: bool = False) -> Iterator[None]:
    """Keep other runs out of a folder, or refuse it. That is quick, so enter before fitting."""
    folder = Path(out).expanduser()
    with ExitStack() as stack:
        with _explained(folder):
            nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
            for path in (nearest, *(folder / name for name in _FOLDERS)):
                if os.path.lexists(path) and not path.is_dir():
                    raise InputError(f"{path} is a file, not a folder. Choose another --out.")
            stack.enter_context(locked(folder, _FOLDERS))
            kept = {_STUDY} if _is_users_copy(folder, study) else set()
            names = {*_PAGES, _RESULTS, _STUDY, *_manifest(folder)} - kept
            _refuse_foreign(folder, names, overwrite)
            if not (overwrite or kept or _is_free_for(folder, study)):
                raise _other_study(folder)
        yield


def is_untouched(folder: Path) -> bool:
    """Whether all that forwhom wrote there is still as it was written."""
    return set(_manifest(folder)) == set(_own_files(folder))


def _is_free_for(folder: Path, study: StudyFile) -> bool:
    """Whether the folder holds no study, or one of which this is a rerun."""
    if not (folder / _STUDY).is_file():
        return not (folder / _RESULTS).exists()
    try:
        return study.repeats(StudyFile.read(folder / _STUDY))
    except InputError:
        return False


def _may_hold(path: Path, text: str) -> bool:
    return not path.exists() or path.read_bytes() == _as_bytes(path.name, text)


def _other_study(folder: Path) -> InputError:
    return InputError(
        f"{folder} holds a study with other data or options, whose results would be lost. "
        "Choose another --out, or add --overwrite."
    )


def plain(value: Any, disclosure: Disclosure) -> Any:
    """Results as JSON's own types. Small counts, NaN and infinity become null."""
    if isinstance(value, Count | Counts):
        value = disclosure.resolve(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each, disclosure) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, disclosure) for each in value]
    if hasattr(value, "to_dict"):
        return plain(value.to_dict(), disclosure)
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Nothing there has changed. "
            "Put that right, or choose another --out."
        ) from None


def _manifest(folder: Path) -> dict[str, list[str]]:
    """The checksums recorded for the files that are there."""
    try:
        recorded = dict(json.loads((folder / MANIFEST).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
    found = [*folder.iterdir(), *(path for name in _FOLDERS for path in folder.glob(f"{name}/*"))]
    names = (path.relative_to(folder).as_posix() for path in found)
    return {name: recorded[name] for name in names if isinstance(recorded.get(name), list)}


def _own_files(folder: Path) -> dict[str, str]:
    """The files that are still as forwhom wrote them, with their checksums."""
    recorded = _manifest(folder)
    now = {name: checksum(folder / name) for name in recorded if (folder / name).is_file()}
    return {name: each for name, each in now.items() if each in recorded[name]}


def _refuse_foreign(folder: Path, names: set[str], overwrite: bool) -> None:
    """Only with `overwrite` is an edited file replaced, and never one of the user's own."""
    written = _manifest(folder)
    for name in sorted(names - set(_own_files(folder))):
        if name in written and not overwrite:
            raise InputError(
                f"{folder / name} was changed after forwhom wrote it. Rename or move it, choose "
                "another --out, or add --overwrite."
            )
        if name not in written and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} was not written by forwhom, and is in the way. "
                "Rename or move it, or choose another --out."
            )


def _is_users_copy(folder: Path, study: StudyFile) -> bool:
    """Whether the folder's study.toml is the user's own writing, and describes this very study."""
    if not (folder / _STUDY).is_file() or _STUDY in _own_files(folder):
        return False
    try:
        return study.is_described_by(StudyFile.read(folder / _STUDY))
    except InputError:
        return False


def _replace(folder: Path, files: dict[str, bytes], overwrite: bool) -> None:
    """Write everything aside, then swap it in by renaming, which needs no space."""
    _refuse_foreign(folder, set(files), overwrite)
    old = _own_files(folder)
    # Listing the old checksums too lets a rerun recover, should the swap be cut off by a crash.
    sums = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    for name, each in old.items():
        sums[name] = sorted({*sums.get(name, []), each})
    files = {MANIFEST: json.dumps(sums, indent=1).encode(), **files}
    # Not one of tempfile's, whose owner-only access the files would keep on Windows.
    scratch = folder / f".forwhom-{secrets.token_hex(6)}"
    scratch.mkdir()
    try:
        new = {name: scratch / f"new-{k}" for k, name in enumerate(files)}
        for name, content in files.items():
            new[name].write_bytes(content)
        moves = []
        for k, name in enumerate({**files, **old}):
            (folder / name).parent.mkdir(exist_ok=True)
            if (folder / name).exists():
                moves.append((folder / name, scratch / f"old-{k}"))
            if name in new:
                moves.append((new[name], folder / name))
        _move_all(moves)
    finally:
        shutil.rmtree(scratch)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or after a failure or an interrupt, take back those that were made."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise
