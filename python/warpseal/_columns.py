"""From the caller's lists, NumPy arrays, Arrow columns, Series and relations to native columns."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _duckdb, _native
from ._results import Form, Kind


class ArrowArray(Protocol):
    """An Arrow array of any library."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    """A chunked Arrow array, a Series of Polars or pandas, or a relation of DuckDB."""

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

    @property
    def nulls(self) -> NDArray[np.bool_] | None:
        """Which items are null, if some are. What `native` has for them means nothing."""
        return self.form.nulls[0] if self.form.nulls else None

    def has_values(self) -> bool:
        return len(self.native) > 0 and (self.nulls is None or not self.nulls.all())

    def of_kind(self, kind: Kind, **more: Any) -> "Column":
        return replace(self, form=replace(self.form, kind=kind, **more))


def is_series(items: object, library: str = "pandas") -> bool:
    """No library is imported for this: a caller who has a Series has done so."""
    return isinstance(items, getattr(sys.modules.get(library), "Series", ()))


def is_null(item: object) -> bool:
    is_nan = isinstance(item, float) and math.isnan(item)
    return is_nan or item is None or item is _pandas_na()


def load(name: str, items: Any, *, needs_order: bool = True, integers: bool = False) -> Column:
    """`name` is that of the argument, for errors. `integers` are taken too, as strings of hex."""
    if isinstance(items, np.ndarray):
        return _from_numpy(name, items, integers)
    if is_series(items):
        return _from_pandas(name, items, integers).of_kind(Kind.PANDAS, index=items.index)
    if is_series(items, "polars"):
        # Polars exports objects to Arrow as their addresses.
        if items.dtype == sys.modules["polars"].Object:
            return _from_objects(name, items.to_list(), integers).of_kind(Kind.POLARS)
        return _from_arrow(name, items, integers).of_kind(Kind.POLARS)
    if _duckdb.is_relation(items):
        column = _duckdb.to_arrow(name, items, needs_order=needs_order)
        return _from_arrow(name, column, integers).of_kind(Kind.DUCKDB, relation=items)
    if _is_arrow(items):
        return _from_arrow(name, items, integers)
    if not isinstance(items, Sequence) or isinstance(items, bytes | bytearray | memoryview | str):
        raise TypeError(
            f"{name} must be a list of bytes, a NumPy array, an Arrow column or a Series,"
            f" not {type(items).__name__}"
        )
    return _from_objects(name, items, integers)


def load_integers(name: str, items: Any) -> tuple[NDArray[Any], Form]:
    """The numbers, with 0 for a null. If they are not integers, nor is the array's type."""
    form, numbers, nulls = Form(Kind.LIST), items, None
    if is_series(items):
        form, nulls = Form(Kind.PANDAS, items.index), items.isna().to_numpy()
        numbers = items[~nulls].to_numpy()
    elif _duckdb.is_relation(items) or _is_arrow(items):
        is_relation = _duckdb.is_relation(items)
        chunks = _chunks(_duckdb.to_arrow(name, items) if is_relation else items)
        numbers, nulls = chunks.drop_null().to_numpy(), chunks.is_null().to_numpy()
    elif isinstance(items, np.ma.MaskedArray) and items.ndim == 1:
        numbers, nulls = items.compressed(), np.ma.getmaskarray(items)
    numbers = np.asarray(numbers)
    if nulls is None and numbers.ndim == 1 and numbers.dtype.kind in "Of":
        nulls = np.frombuffer(_native.nulls_among(numbers.astype(object), _pandas_na()), np.bool_)
        numbers = numbers[~nulls]
    if numbers.dtype.kind == "O":
        numbers = np.array(numbers.tolist())
    if nulls is None or not nulls.any():
        return numbers, form
    # A column of integers that has nulls often comes as floats.
    if numbers.dtype.kind == "f" and ((abs(numbers) < 2**53) & (numbers == numbers.round())).all():
        numbers = numbers.astype(np.int64)
    filled = np.zeros(len(nulls), numbers.dtype if numbers.size else np.int64)
    filled[~nulls] = numbers
    return filled, replace(form, nulls=(nulls,))


def _pandas_na() -> object:
    return getattr(sys.modules.get("pandas"), "NA", None)


def _is_arrow(items: object) -> bool:
    return hasattr(items, "__arrow_c_array__") or hasattr(items, "__arrow_c_stream__")


def _chunks(items: Any) -> Any:
    import pyarrow as pa

    return pa.chunked_array(items if hasattr(items, "__arrow_c_stream__") else [pa.array(items)])


def _from_objects(name: str, items: Any, integers: bool, kind: Kind = Kind.LIST) -> Column:
    native, has_strings, flags = _native.Column.of(name, items, _pandas_na(), integers)
    nulls = np.frombuffer(flags, np.bool_)
    return Column(native, Form(kind, nulls=(nulls,) if nulls.any() else ()), has_strings)


def _from_numpy(name: str, items: NDArray[Any], integers: bool) -> Column:
    if integers and items.ndim == 1 and items.dtype.kind in "biuf":
        items = items.astype(object)
    if items.ndim == 1 and items.dtype.kind in "OT":
        if isinstance(items, np.ma.MaskedArray):
            masked = np.ma.getmaskarray(items)
            items = items.data.astype(object)
            items[masked] = None
        return _from_objects(name, items, integers, Kind.NUMPY)
    if isinstance(items, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and not one of objects")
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


def _from_pandas(name: str, series: Any, integers: bool) -> Column:
    if str(getattr(series.dtype, "storage", "")).startswith("pyarrow"):
        return _from_arrow(name, series.array.__arrow_array__(), integers)
    if series.dtype.kind == "S":
        return _from_numpy(name, series.to_numpy(), integers)
    return _from_objects(name, series.to_numpy(dtype=object), integers)


def _from_arrow(name: str, items: Any, integers: bool) -> Column:
    import pyarrow as pa

    chunks = _chunks(items)
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if integers and any(is_so(chunks.type) for is_so in numeric):
        chunks = chunks.cast(pa.uint64()) if pa.types.is_decimal(chunks.type) else chunks
        return _from_objects(name, chunks.to_numpy().astype(object), integers, Kind.ARROW)
    is_dictionary = pa.types.is_dictionary(chunks.type)
    value_type = chunks.type.value_type if is_dictionary else chunks.type
    if not any(word in str(value_type).partition("<")[0] for word in ("binary", "string", "null")):
        # A reader of files may give any type to a column that has only nulls.
        if chunks.null_count == len(chunks):
            return _from_arrow(name, pa.nulls(len(chunks)), integers)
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
        native = _native.Column.of(name, [], None, False)[0]
    else:
        offsets = np.frombuffer(array.buffers()[1], np.uint64, end + 1)[start:]
        native = _native.Column.variable(np.diff(offsets), data[offsets[0] : offsets[-1]])
    nulls = (array.is_null().to_numpy(zero_copy_only=False),) if array.null_count else ()
    return Column(native, Form(Kind.ARROW, nulls=nulls), has_strings(value_type))


def has_strings(arrow_type: Any) -> bool:
    """Whether an Arrow type is one of strings, or a dictionary of them."""
    import pyarrow as pa

    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return value_type in (pa.string(), pa.large_string(), pa.string_view())
