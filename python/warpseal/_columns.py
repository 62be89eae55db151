"""From the caller's lists, NumPy arrays, Arrow columns and Series to native columns."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._results import Form, Kind


class ArrowArray(Protocol):
    """An Arrow array of any library."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    """A chunked Arrow array, or a Series of Polars or pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Items: TypeAlias = Sequence[bytes] | Sequence[str] | NDArray[Any] | ArrowArray | ArrowStream

# A result is of the kind of the items that it is made from.
Like = TypeVar("Like", list[Any], NDArray[Any], ArrowArray, ArrowStream)


@dataclass(frozen=True)
class Column:
    native: _native.Column
    form: Form
    has_strings: bool = False
    """Whether the items are strings, which `native` holds as UTF-8."""
    nulls: NDArray[np.bool_] | None = None

    def has_values(self) -> bool:
        return len(self.native) > 0 and (self.nulls is None or not self.nulls.all())


def is_series(items: object, library: str = "pandas") -> bool:
    """No library is imported for this: a caller who has a Series has done so."""
    return isinstance(items, getattr(sys.modules.get(library), "Series", ()))


def load(name: str, items: Any) -> Column:
    """`name` is that of the argument, for errors."""
    if isinstance(items, np.ndarray):
        return _from_numpy(name, items)
    if is_series(items):
        return replace(_from_pandas(name, items), form=Form(Kind.PANDAS, items.index))
    if is_series(items, "polars"):
        # Polars exports objects to Arrow as their addresses.
        are_objects = items.dtype == sys.modules["polars"].Object
        column = _from_objects(name, items.to_list()) if are_objects else _from_arrow(name, items)
        return replace(column, form=Form(Kind.POLARS))
    if hasattr(items, "__arrow_c_array__") or hasattr(items, "__arrow_c_stream__"):
        return _from_arrow(name, items)
    if not isinstance(items, Sequence) or isinstance(items, bytes | bytearray | memoryview | str):
        raise TypeError(
            f"{name} must be a list of bytes, a NumPy array, an Arrow column or a Series,"
            f" not {type(items).__name__}"
        )
    return _from_objects(name, items)


def _from_objects(name: str, items: Any, kind: Kind = Kind.LIST) -> Column:
    has_strings = len(items) > 0 and isinstance(items[0], str)
    return Column(_native.Column.of(name, items, has_strings), Form(kind), has_strings)


def _from_numpy(name: str, items: NDArray[Any]) -> Column:
    if isinstance(items, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; leave the masked items out")
    if items.ndim == 1 and items.dtype.kind in "OT":
        return _from_objects(name, items, Kind.NUMPY)
    if items.ndim == 1 and items.dtype.kind == "V" and items.dtype.names is None:
        width = items.dtype.itemsize
    elif items.ndim == 2 and items.dtype == np.uint8:
        width = items.shape[1]
    else:
        why = {
            "S": ", since NumPy pads strings with zeros",
            "U": ", since NumPy pads strings with zeros; use astype(object), and encoding=",
        }
        raise TypeError(
            f"{name} must be uint8 with a row for each item, or an array of bytes objects,"
            f" not {items.dtype} of shape {items.shape}{why.get(items.dtype.kind, '')}"
        )
    if width == 0:
        native = _native.Column.variable(np.zeros(len(items), np.uint64), b"")
    else:
        native = _native.Column.fixed(width, np.ascontiguousarray(items).reshape(-1).view(np.uint8))
    return Column(native, Form(Kind.NUMPY))


def _from_pandas(name: str, series: Any) -> Column:
    if str(getattr(series.dtype, "storage", "")).startswith("pyarrow"):
        return _from_arrow(name, series.array.__arrow_array__())
    if series.dtype.kind == "S":
        return _from_numpy(name, series.to_numpy())
    objects, nulls = series.to_numpy(dtype=object), series.isna().to_numpy()
    if not nulls.any():
        return _from_objects(name, objects)
    objects = objects.copy()
    objects[nulls] = "" if isinstance(objects[nulls.argmin()], str) else b""
    return replace(_from_objects(name, objects), nulls=nulls)


def _from_arrow(name: str, items: Any) -> Column:
    import pyarrow as pa

    chunks = pa.chunked_array(items if hasattr(items, "__arrow_c_stream__") else [pa.array(items)])
    is_dictionary = pa.types.is_dictionary(chunks.type)
    value_type = chunks.type.value_type if is_dictionary else chunks.type
    if not any(word in str(value_type).partition("<")[0] for word in ("binary", "string", "null")):
        raise TypeError(f"{name} must be an Arrow column of bytes or strings, not of {value_type}")
    if is_dictionary:
        # Arrow cannot look values up in a dictionary of views, which Polars has.
        plain = [it.dictionary.cast(pa.large_binary()).take(it.indices) for it in chunks.chunks]
        chunks = pa.chunked_array(plain, pa.large_binary())
    is_fixed = pa.types.is_fixed_size_binary(chunks.type) and chunks.type.byte_width > 0
    if not is_fixed:
        chunks = chunks.cast(pa.large_binary())
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    start, end = array.offset, array.offset + len(array)
    data = np.frombuffer(array.buffers()[-1] or b"", np.uint8)

    if is_fixed:
        width = array.type.byte_width
        native = _native.Column.fixed(width, data[start * width : end * width])
    elif len(array) == 0:
        native = _native.Column.of(name, [], False)
    else:
        offsets = np.frombuffer(array.buffers()[1], np.uint64, end + 1)[start:]
        native = _native.Column.variable(np.diff(offsets), data[offsets[0] : offsets[-1]])
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    return Column(native, Form(Kind.ARROW), has_strings(value_type), nulls)


def has_strings(arrow_type: Any) -> bool:
    """Whether an Arrow type is one of strings, or a dictionary of them."""
    import pyarrow as pa

    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return value_type in (pa.string(), pa.large_string(), pa.string_view())
