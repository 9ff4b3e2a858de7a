"""Converting dataclasses to and from the keys that files, SQLite and `--json` use.

A class declares its keys with `stored_keys`, so renaming a field never changes stored data.
"""

import datetime
import json
import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, cast, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    datetime.date: "a date",
    np.ndarray: "a list of numbers",
}


class _Schema(NamedTuple):
    keys_by_field: dict[str, str]
    write_only_keys: Collection[str]


_SCHEMAS: dict[type, _Schema] = {}


def stored_keys[T](
    unchanged_fields: str = "", /, *, unstored: str = "", write_only: str = "", **renamed: str
) -> Callable[[type[T]], type[T]]:
    """Declare the stored key of every field that a dataclass adds to its base.

    Args:
        unchanged_fields: The fields whose key equals their name, separated by spaces.
        unstored: The fields that have no key.
        write_only: The keys that are written, and ignored when read.
        renamed: The key of each other field, by field name.

    >>> from dataclasses import dataclass
    >>> @stored_keys("step", probability="chance")
    ... @dataclass
    ... class Guess:
    ...     step: str
    ...     probability: float
    >>> serialize(Guess("idle", 0.5))
    {'step': 'idle', 'chance': 0.5}
    >>> deserialize(Guess, {"step": "idle", "chance": "high"})
    Traceback (most recent call last):
    ValueError: chance must be a number, not 'high'
    """

    def register(cls: type[T]) -> type[T]:
        inherited = _SCHEMAS.get(cls.__mro__[1], _Schema({}, ())).keys_by_field
        keys = inherited | {name: name for name in unchanged_fields.split()} | renamed
        names = [field.name for field in fields(cls)]  # type: ignore[arg-type]
        if mismatches := {*names} ^ {*keys, *unstored.split()}:
            raise TypeError(f"stored_keys does not match {cls.__name__} in {sorted(mismatches)}")
        _SCHEMAS[cls] = _Schema({n: keys[n] for n in names if n in keys}, write_only.split())
        return cls

    return register


def serialize(value: Any) -> Any:
    """Return `value` in the types of JSON. A dataclass without stored keys uses its field names."""
    if value is None or isinstance(value, str | int | float):
        return value
    if is_dataclass(value):
        return {
            key: serialize(getattr(value, name))
            for name, key in _get_keys(cast(Any, type(value))).items()
        }
    if isinstance(value, Mapping):
        return {key: serialize(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [serialize(item) for item in value]
    return (
        value.tolist() if isinstance(value, np.ndarray | np.generic) else msgspec.to_builtins(value)
    )


def to_json(value: Any) -> str:
    return json.dumps(serialize(value))


def deserialize[T](cls: type[T], stored: object, **unstored_values: Any) -> T:
    """Validate `stored` and return it as `cls`, which may be any type annotation.

    Raises:
        ValueError: A key is unknown, missing, or has a value of the wrong type.
    """
    if is_dataclass(cls):
        return cls(**_read_fields(cls, stored), **unstored_values)
    value: T = _build_converter(cast(Any, cls), "it")(stored)
    return value


def from_json[T](cls: type[T], text: str | bytes) -> T:
    return deserialize(cls, json.loads(text))


def select_keys(cls: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `stored` that belong to `cls`, such as some columns of a row."""
    return {key: stored[key] for key in _get_keys(cls).values() if key in stored}


@cache
def _get_keys(cls: type) -> dict[str, str]:
    return _SCHEMAS[cls].keys_by_field if cls in _SCHEMAS else {f.name: f.name for f in fields(cls)}


def _read_fields(cls: type, stored: object) -> dict[str, Any]:
    if not isinstance(stored, dict):
        raise ValueError(f"it must be a table of keys and values, not {reprlib.repr(stored)}")
    converters, required_keys = _build_field_converters(cls)
    if not stored.keys() <= converters.keys():
        raise ValueError(f'the key "{min(stored.keys() - converters.keys())}" is unknown')
    if not stored.keys() >= required_keys:
        raise ValueError(f'the key "{min(required_keys - stored.keys())}" is missing')
    return {pair[0]: pair[1](value) for key, value in stored.items() if (pair := converters[key])}


@cache
def _build_field_converters(
    cls: type,
) -> tuple[dict[str, tuple[str, Callable[[Any], Any]] | None], frozenset[str]]:
    """Return the field and the converter of each key, and the keys that have no default."""
    annotations, keys = get_type_hints(cls), _get_keys(cls)
    write_only_keys = _SCHEMAS[cls].write_only_keys if cls in _SCHEMAS else ()
    converters = {
        key: None if key in write_only_keys else (name, _build_converter(annotations[name], key))
        for name, key in keys.items()
    }
    required_names = {f.name for f in fields(cls) if f.default is f.default_factory is MISSING}
    return converters, frozenset(key for name, key in keys.items() if name in required_names)


@cache
def _build_converter(annotation: Any, key: str) -> Callable[[Any], Any]:
    """Return a function that validates the value of `key` and converts it to `annotation`.

    msgspec converts everything except dataclasses, whose keys it does not know, and arrays.
    """
    arguments = [argument for argument in get_args(annotation) if argument is not Ellipsis]
    item_class = next(filter(is_dataclass, [annotation, *arguments[:1]]), None)
    # An integer is not converted to float, since cache keys hash the `repr` of times.
    exact_types = (int, float) if annotation is float else (annotation,)
    is_array = "ndarray" in repr(annotation).lower()

    def read_item(value: object) -> Any:
        try:
            return deserialize(item_class, value)  # type: ignore[arg-type]
        except ValueError as error:
            raise ValueError(f"in {key}, {error}") from error

    def convert(value: Any) -> Any:
        if type(value) in exact_types or (value is None and NoneType in arguments):
            return value
        if item_class and get_origin(annotation) not in (list, tuple):
            return read_item(value)
        if item_class and isinstance(value, list | tuple):
            return get_origin(annotation)(map(read_item, value))
        try:
            if is_array:
                return np.array(value, float)
            return msgspec.convert(value, list if item_class else annotation, strict=False)
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            description = _TYPE_NAMES[np.ndarray] if is_array else _describe_type(annotation)
            raise ValueError(f"{key} must be {description}, not {reprlib.repr(value)}") from error

    return convert


def _describe_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(f'"{value}"' for value in arguments)
    if origin in (tuple, list):
        count = f" of {len(arguments)}" if origin is tuple and arguments[-1] is not Ellipsis else ""
        return f"a list{count}, with each item {_describe_type(arguments[0])}"
    if isinstance(annotation, UnionType):
        return _describe_type(arguments[0])
    return _TYPE_NAMES.get(annotation, "a table")
