"""study.toml: the command, data file and options from which a run can be repeated."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from forwhom.core.errors import InputError
from forwhom.core.version import VERSION
from forwhom.study.options import Options

FORMAT = 1
# The package's own data are named without a path, so that the demo repeats on any machine.
_EXAMPLE, _EXAMPLES = "example:", Path(__file__).resolve().parents[1] / "data" / "datasets"
_HEADER = "# To repeat this study: forwhom run study.toml\n# Paths count from this file's folder.\n"
_NO_FILE = "# The data came from a table in Python, so name their file with --data.\n"


@dataclass(frozen=True)
class StudyFile:
    """`data` is None for a table that came from Python. `notes` say what the file cannot hold."""

    command: str
    options: dict[str, Any]
    data: Path | None = None
    sha256: str | None = None
    notes: tuple[str, ...] = ()
    made_with: str = VERSION
    schema: type[Options] = Options

    @classmethod
    def of(
        cls,
        command: str,
        options: Options,
        source: Any,
        **own_models: Any,
    ) -> Self:
        """Call this as the data are read, so that the checksum is that of what was analysed."""
        given = (name for name, model in own_models.items() if model is not None)
        notes = tuple(f"The {n} was given in Python, and this file cannot hold it." for n in given)
        chosen = options.model_dump(exclude_none=True)
        required = [name for name, each in type(options).model_fields.items() if each.is_required()]
        # Defaults are recorded too, in case a later version changes them.
        kept = {name: chosen[name] for name in [*required[::-1], *chosen] if chosen[name] != []}
        if not isinstance(source, str | os.PathLike):
            return cls(command, kept, notes=notes, schema=type(options))
        path = Path(source).expanduser().resolve()
        return cls(command, kept, path, checksum(path), notes, schema=type(options))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Name a study.toml.") from None
        except ValueError as error:
            raise InputError(f"{path} is not a study file: {error}. Correct it.") from None
        kinds = {"format": int, "command": str, "made_with": str, "data": str, "sha256": str}
        kinds |= {"notes": list, "options": dict}
        for key, value in content.items():
            if not isinstance(value, kinds.get(key, ())):
                raise InputError(
                    f"{path} has an entry {key!r} that is out of place. It holds command, data "
                    "and sha256 as text, and then the study's options under [options]."
                )
        if content.get("format", FORMAT) > FORMAT:
            raise InputError(f"{path} was written by a newer forwhom. Upgrade to run it.")
        data = content.get("data")
        if "\0" in (data or "") or not all(isinstance(n, str) for n in content.get("notes", ())):
            raise InputError(f"{path} has faulty data or notes. Write them as plain text.")
        return cls(
            content.get("command", "analyze"),
            content.get("options", {}),
            None if data is None else _found_from(path.parent, data),
            content.get("sha256"),
            tuple(content.get("notes", ())),
            content.get("made_with", VERSION),
        )

    def text(self, folder: Path) -> str:
        """The file's text, for a copy kept in `folder`."""
        content: dict[str, Any] = {"format": FORMAT, "made_with": self.made_with}
        content["command"] = self.command
        if self.data is not None:
            content |= {"data": _seen_from(folder.resolve(), self.data), "sha256": self.sha256}
        if self.notes:
            content["notes"] = self.notes
        header = _HEADER + (_NO_FILE if self.data is None else "")
        return header + tomli_w.dumps({**content, "options": self.options})

    @property
    def is_complete(self) -> bool:
        """Whether it holds all that the numbers depend on."""
        return self.sha256 is not None and not self.notes

    def is_described_by(self, other: StudyFile) -> bool:
        """Whether a file, which may leave out defaults and the checksum, gives this study."""
        return other.data == self.data and other.sha256 in (None, self.sha256) and self._asks(other)

    def repeats(self, earlier: StudyFile) -> bool:
        """Whether it asks the same of the same data, wherever they now lie."""
        same_data = self.sha256 in (None, earlier.sha256)
        return same_data and self.notes == earlier.notes and self._asks(earlier)

    def _asks(self, other: StudyFile) -> bool:
        if other.command != self.command:
            return False
        mine, theirs = (self.schema.parse({**each.options, "jobs": 1}) for each in (self, other))
        return mine == theirs

    def differences(self, data: Path) -> list[str]:
        """Why a run on `data`, here and now, may not give the numbers that it first gave."""
        reasons = list(self.notes)
        if self.made_with != VERSION:
            reasons.append(f"The study was first run with forwhom {self.made_with}.")
        if self.sha256 not in (None, checksum(data)):
            reasons.append(f"{data} is not the same as the file that was first analysed.")
        return reasons

    def is_about(self, data: Path) -> bool:
        """Whether `data` is this study's own table, though it may have been moved or corrected."""
        return self.data in (None, data.resolve()) or self.sha256 == checksum(data)

    def verified_data(self) -> Path:
        """The data file, provided that it is still the one that was analysed."""
        if self.data is None:
            raise InputError(
                "This study names no data file, since its table came from Python. "
                "Save that table, best as Parquet, and name it with --data."
            )
        if not self.data.is_file():
            raise InputError(
                f"The study's data file is no longer at {self.data}. Say where it is with --data."
            )
        if self.sha256 not in (None, checksum(self.data)):
            raise InputError(
                f"The data file {self.data} has changed since this study was run, so the numbers "
                "would not be the same. To analyse it as it is now, name it with --data."
            )
        return self.data


def checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and folder.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _seen_from(folder: Path, data: Path) -> str:
    """A relative path, which moves with a project and keeps the folders above it private."""
    if data.parent == _EXAMPLES:
        return _EXAMPLE + data.name
    shares_a_folder = folder.parts[:2] == data.parts[:2]
    return Path(os.path.relpath(data, folder) if shares_a_folder else data).as_posix()


def _found_from(folder: Path, data: str) -> Path:
    if data.startswith(_EXAMPLE):
        return _EXAMPLES / data.removeprefix(_EXAMPLE)
    return (folder / Path(data).expanduser()).resolve()
