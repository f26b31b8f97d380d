"""Saved models: a zip of JSON and arrays, which runs no code on loading and holds no patient."""

import json
import os
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core import atomic
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.migrations import NewerFileError, from_format_1
from forwhom.core.model_state import Decoder, Encoder
from forwhom.core.stored_types import tag_of
from forwhom.core.version import VERSION

FORMAT = 2
_INDEX, _CHECKSUM = "forwhom.json", "checksum"
_WHAT = "a forwhom model"


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted model, without its per-person results. Only another model is replaced.

    Parameters
    ----------
    model : estimator
        A fitted estimator of forwhom's, or a study's `model`.
    path : path
        The file to write.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> fw.save(fw.RiskModel("x0").fit(people, people["y"]), "risk.fw")
    """
    name = type(model).__name__
    if not (tag_of(type(model)) and hasattr(model, "fit")):
        raise InputError(
            f"A {name} is not a model that forwhom can save. Pass one of its fitted estimators, "
            "such as a CausalForest, or a study's `model`."
        )
    if not hasattr(model, "columns_"):
        raise InputError(f"This {name} has not been fitted. Call fit() before saving it.")
    encoder = Encoder()
    index = {"format": FORMAT, "forwhom": VERSION, "model": encoder.encode(model)}
    text = json.dumps({**index, "objects": encoder.objects}, allow_nan=False)
    with (
        atomic.replacing(Path(path).expanduser(), _is_model, _WHAT) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for member, content in {_INDEX: text.encode(), **encoder.members}.items():
            with archive.open(member, "w", force_zip64=True) as stream:
                if isinstance(content, bytes):
                    stream.write(content)
                else:
                    np.lib.format.write_array(stream, content, allow_pickle=False)
        archive.writestr(_CHECKSUM, _checksum(archive))


def check_model_path(path: str | os.PathLike) -> None:
    """Refuse, before any fitting, a path that `save` would refuse."""
    atomic.check_replaceable(Path(path).expanduser(), _is_model, _WHAT)


def load(path: str | os.PathLike) -> Any:
    """Open a model that `save` wrote, in this version of forwhom or an earlier one.

    Parameters
    ----------
    path : path
        The model file. Loading runs no code from it.

    Returns
    -------
    estimator
        The fitted model, without its per-person results.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> fw.save(fw.RiskModel("x0").fit(people, people["y"]), "risk.fw")
    >>> fw.load("risk.fw")
    RiskModel(factors='x0')
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check its name and folder.")
    try:
        if _is_model(path):
            return _read(path)
    except InputError, Warning:
        raise
    except Exception as error:  # a file may hold anything, and so may fail in any way
        raise InputError(
            f"The model file {path} is damaged or was altered ({error!s:.200}). "
            "Copy it again, or fit and save the model anew."
        ) from error
    raise InputError(
        f"{path} is not a forwhom model, or its start is damaged. "
        "Name a file that --save-model or forwhom.save wrote."
    )


def _read(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        index = json.loads(archive.read(_INDEX))
        newer = InputError(
            f"{path} was saved by a newer forwhom ({index['forwhom']}), and holds what this one "
            f"({VERSION}) cannot read. Upgrade forwhom."
        )
        if index["format"] > FORMAT:
            raise newer
        if index["format"] == 1:
            index["objects"] = from_format_1(index["objects"])
        elif archive.read(_CHECKSUM).decode() != _checksum(archive):
            raise ValueError("its checksum does not match")
        try:
            model = Decoder(archive, index["objects"]).decode(index["model"])
        except NewerFileError:
            raise newer from None
    _try_out(model)
    return model


def _checksum(archive: zipfile.ZipFile) -> str:
    """Compiled code trusts a model's arrays, so none may be changed or swapped after saving."""
    members = sorted((m.filename, m.CRC) for m in archive.infolist() if m.filename != _CHECKSUM)
    return f"{zlib.crc32(json.dumps(members).encode()):08x}"


def _try_out(model: Any) -> None:
    """Answer for a few made-up people, so that a faulty model fails now and not when it is used."""
    if not tag_of(type(model)):
        raise ValueError("it holds no model")
    people: dict[str, Any] = {}
    for column in dict.fromkeys(model.columns_):
        low, high = map(float, (0, 1) if column.span is None else column.span)
        people[column.name] = [low, high, np.nan]
        if column.levels is not None:
            codes = [len(column.levels) - 1, min(len(column.levels) - 1, 0), -1]
            people[column.name] = pd.Categorical.from_codes(codes, column.levels, column.ordered)
    repr(getattr(model, "rules_", None))
    usual = ("predict_table", "predict_frame", "predict")
    answer = next(getattr(model, name) for name in usual if hasattr(model, name))
    try:
        with warnings.catch_warnings(action="ignore", category=ForwhomWarning):
            answer(pd.DataFrame(people))
    except InputError as error:
        raise ValueError(error) from error


def _is_model(path: Path) -> bool:
    """The first member's name stands at a fixed place, even in a file that was cut short."""
    with path.open("rb") as file:
        start = file.read(30 + len(_INDEX))
    return start.startswith(b"PK") and start.endswith(_INDEX.encode())
