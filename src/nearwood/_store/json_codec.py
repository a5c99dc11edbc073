"""Python values as strict JSON beside a list of arrays. What JSON lacks is an object with one `$` key."""

import inspect
import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np

from .._data import scalars
from .container import check_storable

# The only classes that a file can make us construct, beside the estimators and NumPy's generators.
SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_SINGLE = int | float | str | bytes | date | timedelta
_JSON_TYPES = frozenset({type(None), bool, int, str})


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The JSON for `value`. Its arrays are appended to `arrays`. Raises TypeError if it cannot be stored."""
    if type(value) in _JSON_TYPES:
        return value
    if isinstance(value, np.generic):
        return {"$scalar": _encode_array(np.asarray(value), arrays)}
    if isinstance(value, float) and math.isnan(value):
        return {"$value": {"float": "nan"}}
    if isinstance(value, _SINGLE):
        stored = scalars.to_json(scalars.to_builtin(value))
        return {"$value": stored} if isinstance(stored, dict) else stored
    if isinstance(value, list | tuple | range):
        plain = _JSON_TYPES.issuperset(map(type, value))
        items = list(value) if plain else [encode(item, arrays) for item in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item, arrays) for key, item in value.items()}
        return {"$dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if np.ma.is_masked(value):
        raise TypeError("a masked array")
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value), arrays)
    return _encode_object(value, arrays)


def _encode_array(array: np.ndarray, arrays: list[np.ndarray]) -> Any:
    if array.dtype.kind in "OT":
        return {"$objects": [list(array.shape), encode(_single_values(array.ravel().tolist()), arrays)]}
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    check_storable(array)
    arrays.append(array)
    return {"$array": len(arrays) - 1}


def _single_values(items: list[Any]) -> list[Any]:
    if not all(issubclass(kind, _SINGLE | np.generic | None) for kind in set(map(type, items))):
        raise TypeError("an array of something other than single values")
    return items


def _encode_object(value: Any, arrays: list[np.ndarray]) -> Any:
    kind = type(value)
    if kind is np.random.RandomState and value.get_state(legacy=False)["bit_generator"] == "MT19937":
        return {"$random_state": encode(list(value.get_state()[1:]), arrays)}
    if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return {"$generator": value.bit_generator.state}
    if kind.__name__ in SPLITTERS and _splitter(kind.__name__) is kind:
        parameters = {  # Without the defaults, among which may be some that an older scikit-learn lacks.
            name: getattr(value, name)
            for name, parameter in inspect.signature(kind).parameters.items()
            if getattr(value, name) != parameter.default
        }
        return {"$splitter": [kind.__name__, encode(parameters, arrays)]}
    raise TypeError("a callable" if callable(value) else f"a {kind.__name__}")


def decode(stored: Any, arrays: dict[int, np.ndarray]) -> Any:
    """The inverse of `encode`. Each array is taken out of `arrays`, so a small file cannot multiply one."""
    if type(stored) is list:
        if {list, dict}.isdisjoint(map(type, stored)):
            return stored
        return [decode(item, arrays) for item in stored]
    if type(stored) is not dict:
        return stored
    if not any(key.startswith("$") for key in stored):
        return {key: decode(item, arrays) for key, item in stored.items()}
    ((tag, content),) = stored.items()
    content = decode(content, arrays)
    match tag:
        case "$array":
            return arrays.pop(content)
        case "$scalar":
            return content.reshape(())[()]
        case "$objects":
            shape, items = content
            return np.fromiter(_single_values(items), object, len(items)).reshape(shape)
        case "$value":
            return scalars.from_json(content)
        case "$tuple":
            return tuple(content)
        case "$dict":
            return dict(content)
        case "$splitter":
            name, parameters = content
            return _splitter(name)(**parameters)
        case "$random_state":
            return _random_state(*content)
        case "$generator":
            bits = np.random.PCG64(0)
            bits.state = content
            return np.random.Generator(bits)
    raise ValueError(f"it holds a value of the unknown type {tag[:20]!r}")


def _random_state(key: np.ndarray, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    if key.shape != (624,) or not 0 <= position <= 624 or not key[1:].any():  # NumPy checks none of this.
        raise ValueError("its random state is not valid")
    state = np.random.RandomState(0)
    state.set_state(("MT19937", key, position, has_gauss, gauss))
    return state


def _splitter(name: str) -> Any:
    if name not in SPLITTERS:
        raise KeyError(name)
    from sklearn import model_selection  # Half a second, which few models need.

    return getattr(model_selection, name)
