"""The signature and docstring of a function whose `**options` are the fields of a model."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from forwhom.core.flags import worded


def takes_options[F: Callable[..., Any]](model: type[BaseModel]) -> Callable[[F], F]:
    """List each field as a keyword of the function, and at the end of its docstring's Parameters.

    The function's own docstring needs a Parameters section, followed by Returns.
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        fields = {n: f for n, f in ordered_fields(model).items() if n not in signature.parameters}
        everything = sorted(
            [*own, *(_keyword(name, field) for name, field in fields.items())],
            key=lambda each: (each.kind, each.default is not each.empty),
        )
        function.__signature__ = signature.replace(parameters=everything)
        entries = "".join(_entry(name, field) for name, field in fields.items())
        returns = "\nReturns\n-------\n"
        function.__doc__ = (function.__doc__ or "").replace(returns, entries + returns, 1)
        return function

    return decorate


def ordered_fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """The required fields first, and then the most particular."""
    declared = (name for each in model.__mro__ for name in inspect.get_annotations(each))
    fields = {name: model.model_fields[name] for name in declared if name in model.model_fields}
    return dict(sorted(fields.items(), key=lambda item: not item[1].is_required()))


def choices_of(field: FieldInfo) -> list[Any]:
    kinds = [field.annotation, *get_args(field.annotation)]
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _keyword(name: str, field: FieldInfo) -> inspect.Parameter:
    default = inspect.Parameter.empty if field.is_required() else field.default
    default = None if default in ([], {}) else default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)


def _entry(name: str, field: FieldInfo) -> str:
    kind = _type_text(field.annotation)
    if not field.is_required():
        kind += ", optional" if field.default in (None, [], {}) else f", default {field.default!r}"
    text = textwrap.fill(worded(field.description or ""), 88, break_on_hyphens=False)
    return f"{name} : {kind}\n{textwrap.indent(text, '    ')}\n"


def _type_text(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is None or origin is dict:
        return (origin or kind).__name__
    if origin is Literal:
        return f"{{{', '.join(map(repr, parts))}}}"
    if origin is list:
        return f"list of {_type_text(parts[0])}"
    if hasattr(kind, "__metadata__"):
        return _type_text(parts[0])
    return " or ".join(_type_text(part) for part in parts if part is not type(None))
