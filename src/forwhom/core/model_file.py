"""Saved models: a zip of JSON and arrays, which runs no code on loading and holds no patient."""

import json
import os
import zipfile
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from forwhom.core import atomic
from forwhom.core.errors import InputError
from forwhom.core.model_state import Decoder, Encoder, is_ours

FORMAT = 1
_INDEX = "forwhom.json"
_WHAT = "a forwhom model"


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a fitted model, without its per-person results. Only another model is replaced."""
    name = type(model).__name__
    if not (is_ours(type(model)) and hasattr(model, "fit")):
        raise InputError(
            f"A {name} is not a model that forwhom can save. Pass one of its fitted estimators, "
            "such as a CausalForest, or a study's `model`."
        )
    if not hasattr(model, "columns_"):
        raise InputError(f"This {name} has not been fitted. Call fit() before saving it.")
    encoder = Encoder()
    index = {"format": FORMAT, "forwhom": version("forwhom"), "model": encoder.encode(model)}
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


def check_model_path(path: str | os.PathLike) -> None:
    """Refuse, before any fitting, a path that `save` would refuse."""
    atomic.check_replaceable(Path(path).expanduser(), _is_model, _WHAT)


def load(path: str | os.PathLike) -> Any:
    """Open a model that `save` wrote, in this version of forwhom or an earlier one."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check its name and folder.")
    try:
        if not _is_model(path):
            raise InputError(
                f"{path} is not a forwhom model, or its start is damaged. "
                "Name a file that --save-model or forwhom.save wrote."
            )
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["format"] > FORMAT:
                raise InputError(
                    f"{path} was saved by a newer forwhom ({index['forwhom']}, format "
                    f"{index['format']}), and this one reads up to format {FORMAT}. "
                    "Upgrade forwhom."
                )
            return Decoder(archive, index["objects"]).decode(index["model"])
    except InputError:
        raise
    except (
        *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, ImportError),
        *(ValueError, TypeError, LookupError, AttributeError),
    ) as error:
        raise InputError(
            f"The model file {path} is damaged or was altered ({error!s:.200}). "
            "Copy it again, or fit and save the model anew."
        ) from error


def _is_model(path: Path) -> bool:
    """The first member's name stands at a fixed place, even in a file that was cut short."""
    with path.open("rb") as file:
        start = file.read(30 + len(_INDEX))
    return start.startswith(b"PK") and start.endswith(_INDEX.encode())
