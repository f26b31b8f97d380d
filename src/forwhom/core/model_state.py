"""A fitted model's state as JSON and arrays, and back, with no code of its own in any estimator.

A value is a JSON scalar, or a list that starts with its kind. Arrays and objects are listed once
and referred to by position. Loading makes only the classes in `stored_types`, and sets their
attributes without calling them.
"""

import dataclasses
import math
import zipfile
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from forwhom.core import sklearn_parts
from forwhom.core.errors import InputError
from forwhom.core.migrations import revision_of, upgraded
from forwhom.core.stored_types import PER_PERSON, tag_of

_SEQUENCES = {"list": list, "tuple": tuple}


class Encoder:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.members: dict[str, np.ndarray | bytes] = {}
        self._seen: dict[int, tuple[int, Any]] = {}  # keeps each value alive, and its id unique

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return ["numpy", value.dtype.str, self.encode(_plain_scalar(value))]
        if isinstance(value, float) and not math.isfinite(value):
            return ["float", str(value)]
        if value is None or isinstance(value, str | int | float):
            return value
        if type(value) in _SEQUENCES.values():
            return [type(value).__name__, *map(self.encode, value)]
        if isinstance(value, dict):
            return ["dict", *([self.encode(k), self.encode(v)] for k, v in value.items())]
        if id(value) not in self._seen:
            self.objects.append(self._describe(value))
            self._seen[id(value)] = len(self.objects) - 1, value
        return ["object", self._seen[id(value)][0]]

    def _describe(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return ["texts", self.encode(value.tolist())]
        if isinstance(value, np.ndarray):
            return ["array", self._member(value, "npy"), value.dtype.isalignedstruct]
        if isinstance(value, pd.DataFrame):
            return ["frame", self.encode(value.to_dict("tight"))]
        if isinstance(value, pd.Series):
            return ["series", self.encode(value.name), self.encode(value.to_dict())]
        if tag := tag_of(kind):
            return ["record", tag, revision_of(tag), self._attributes(value)]
        if isinstance(value, SimpleNamespace):
            return ["namespace", {name: self.encode(each) for name, each in vars(value).items()}]
        if hasattr(value, "get_params"):
            return ["skops", self._member(sklearn_parts.dumps(value), "skops")]
        raise InputError(
            f"The model holds a {kind.__name__}, which a model file cannot take. "
            "Remove any attribute that was added to it after fitting."
        )

    def _member(self, content: np.ndarray | bytes, suffix: str) -> str:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = content
        return name

    def _attributes(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, BaseEstimator):
            names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
            return {name: self.encode(getattr(value, name)) for name in names}
        parameters = value.get_params(deep=False)
        return {
            name: self._parameter(name, each) if name in parameters else self.encode(each)
            for name, each in vars(value).items()
            if name not in PER_PERSON
        }

    def _parameter(self, name: str, value: Any) -> Any:
        """Prediction needs no learner or generator that was passed in: a description will do."""
        if name.endswith("_model") and _is_per_person(value):
            return "(a value for each person, which was not saved)"
        value = value.tolist() if isinstance(value, pd.Index) else value
        try:
            return self.encode(clone(value, safe=False))
        except InputError, RuntimeError:
            return f"(a {type(value).__name__}, which was not saved)"


def _plain_scalar(value: np.generic) -> Any:
    return str(value) if value.dtype.kind == "M" else value.item()


def _is_per_person(value: Any) -> bool:
    """Whether this is a known propensity that has more entries than there can be arms."""
    if isinstance(value, list | tuple):
        return len(value) > 8 and isinstance(value[0], Real | list | tuple)
    return hasattr(value, "__array__") and np.size(value) > 8


class Decoder:
    def __init__(self, archive: zipfile.ZipFile, objects: list[Any]) -> None:
        self.archive = archive
        self.objects: list[Any] = []
        for described in objects:  # each refers only to those before it
            self.objects.append(self.decode(described))

    def decode(self, value: Any) -> Any:
        match value:
            case None | str() | int() | float():
                return value
            case ["float", text]:
                return float(text)
            case ["numpy", dtype, plain]:
                return np.array(self.decode(plain), dtype)[()]
            case ["list" | "tuple" as kind, *items]:
                return _SEQUENCES[kind](map(self.decode, items))
            case ["dict", *pairs]:
                return {self.decode(key): self.decode(each) for key, each in pairs}
            case ["object", position]:
                return self.objects[position]
            case ["texts", items]:
                return np.array(self.decode(items), dtype=object)
            case ["array", member, is_aligned]:
                return self._array(member, is_aligned)
            case ["frame", parts]:
                return pd.DataFrame.from_dict(self.decode(parts), "tight")
            case ["series", name, items]:
                return pd.Series(self.decode(items), name=self.decode(name))
            case ["skops", member]:
                return sklearn_parts.loads(self.archive.read(member))
            case ["skops attributes", member]:
                return sklearn_parts.attributes(self.archive.read(member))
            case ["record", tag, revision, attributes]:
                return upgraded(tag, revision, self._state(attributes))
            case ["namespace", attributes]:
                return SimpleNamespace(self._state(attributes))
        raise ValueError(f"unknown entry {value!r:.40}")

    def _state(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(each) for name, each in attributes.items()}

    def _array(self, member: str, is_aligned: bool) -> np.ndarray:
        with self.archive.open(member) as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
            stream.read()  # the checksum is verified at the member's end
        # The array format forgets this flag, and without it every kernel would compile again.
        fields: Any = dict(array.dtype.fields or {})
        return array.view(np.dtype(fields, align=True)) if is_aligned else array
