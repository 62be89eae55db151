"""Between the caller's lists, NumPy arrays and Arrow columns, and the native ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InvalidInputError, ItemError, UnsupportedError


class ArrowArray(Protocol):
    """An Arrow array of any library."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    """A chunked Arrow array, or a series of Polars or pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Items: TypeAlias = Sequence[bytes] | NDArray[Any] | ArrowArray | ArrowStream

# A result is of the kind of the items that it is made from.
Like = TypeVar("Like", list[bytes], NDArray[Any], ArrowArray)


class Kind(Enum):
    LIST = auto()
    NUMPY = auto()
    ARROW = auto()


class Verdicts(list[bool]):
    """A list that has no truth value, since `[False]` would count as true."""

    def __bool__(self) -> NoReturn:
        raise ValueError("there is a verdict for each item; use all()")

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Verdicts(found) if isinstance(index, slice) else found


@dataclass(frozen=True)
class Column:
    native: _native.Column
    kind: Kind
    nulls: NDArray[np.bool_] | None = None


def is_arrow(items: object) -> bool:
    return hasattr(items, "__arrow_c_array__") or hasattr(items, "__arrow_c_stream__")


def read(name: str, items: Any, *, may_be_null: bool = False) -> Column:
    """`name` is that of the argument, for errors."""
    if isinstance(items, np.ndarray):
        return Column(_from_numpy(name, items), Kind.NUMPY)
    if is_arrow(items):
        column = _from_arrow(name, items)
        if column.nulls is not None and not may_be_null:
            raise InvalidInputError(f"{name}[{column.nulls.argmax()}] is null")
        return column
    if not isinstance(items, Sequence) or isinstance(items, bytes | bytearray | memoryview | str):
        raise TypeError(
            f"{name} must be a list of bytes, a NumPy array or an Arrow column,"
            f" not {type(items).__name__}"
        )
    return Column(_native.Column.of(name, items), Kind.LIST)


def read_one_or_each(name: str, items: bytes | Items, *, may_be_null: bool = False) -> Column:
    is_one = isinstance(items, bytes | bytearray | memoryview)
    return read(name, [items] if is_one else items, may_be_null=may_be_null)


def statuses(results: _native.Results) -> NDArray[np.uint8]:
    return np.frombuffer(results.statuses(), np.uint8)


def values(results: _native.Results, kind: Kind, *, is_ragged: bool = False) -> Any:
    """Raises if any item has failed."""
    made, codes = values_or_nulls(results, kind, is_ragged=is_ragged), statuses(results)
    if codes.any():
        raise ItemError(codes, made)
    return made


def values_or_nulls(results: _native.Results, kind: Kind, *, is_ragged: bool = False) -> Any:
    """Ragged values get the type for any lengths, even if these happen to be equal."""
    width = None if is_ragged else results.width() or None
    if kind is Kind.LIST:
        return results.to_list()
    if kind is Kind.NUMPY and width is None:
        return np.array(results.to_list(), dtype=object)
    if kind is Kind.NUMPY:
        return np.frombuffer(results.data(), np.uint8).reshape(-1, width or 1)

    import pyarrow as pa

    done = statuses(results) == 0
    validity = None if done.all() else pa.array(done).buffers()[1]
    data = pa.py_buffer(results.data())
    if width is not None:
        return pa.Array.from_buffers(pa.binary(width), len(done), [validity, data])
    buffers = [validity, pa.py_buffer(results.offsets()), data]
    return pa.Array.from_buffers(pa.large_binary(), len(done), buffers)


def verdicts(valid: NDArray[np.bool_], kind: Kind) -> Any:
    if kind is Kind.ARROW:
        import pyarrow as pa

        if pa.scalar(False):
            raise UnsupportedError("pyarrow 21 or later is needed: this one takes False for true")
        return pa.array(valid)
    return valid if kind is Kind.NUMPY else Verdicts(valid.tolist())


def _from_numpy(name: str, items: NDArray[Any]) -> _native.Column:
    if isinstance(items, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; leave the masked items out")
    if items.ndim == 1 and items.dtype == object:
        return _native.Column.of(name, items)
    if items.ndim == 1 and items.dtype.kind == "V" and items.dtype.names is None:
        width = items.dtype.itemsize
    elif items.ndim == 2 and items.dtype == np.uint8:
        width = items.shape[1]
    else:
        why = ", since NumPy pads strings with zeros" if items.dtype.kind in "SU" else ""
        raise TypeError(
            f"{name} must be uint8 with a row for each item, or an array of bytes objects,"
            f" not {items.dtype} of shape {items.shape}{why}"
        )
    if width == 0:
        return _native.Column.variable(np.zeros(len(items), np.uint64), b"")
    return _native.Column.fixed(width, np.ascontiguousarray(items).reshape(-1).view(np.uint8))


def _from_arrow(name: str, items: Any) -> Column:
    import pyarrow as pa

    chunks = pa.chunked_array(items if hasattr(items, "__arrow_c_stream__") else [pa.array(items)])
    if pa.types.is_dictionary(chunks.type):
        chunks = chunks.cast(chunks.type.value_type)
    is_fixed = pa.types.is_fixed_size_binary(chunks.type) and chunks.type.byte_width > 0
    if not is_fixed:
        if not any(word in str(chunks.type).partition("<")[0] for word in _BYTE_TYPES):
            raise TypeError(f"{name} must be an Arrow column of bytes, not of {chunks.type}")
        chunks = chunks.cast(pa.large_binary())
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    start, end = array.offset, array.offset + len(array)
    data = np.frombuffer(array.buffers()[-1] or b"", np.uint8)

    if is_fixed:
        width = array.type.byte_width
        native = _native.Column.fixed(width, data[start * width : end * width])
    elif len(array) == 0:
        native = _native.Column.of(name, [])
    else:
        offsets = np.frombuffer(array.buffers()[1], np.uint64, end + 1)[start:]
        native = _native.Column.variable(np.diff(offsets), data[offsets[0] : offsets[-1]])
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    return Column(native, Kind.ARROW, nulls)


_BYTE_TYPES = ("binary", "string", "null")
