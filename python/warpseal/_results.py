"""Native results, in the kind of column that the caller gave."""

import importlib.util
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _duckdb, _native
from ._verdicts import ArrowVerdicts, Verdicts
from .errors import InvalidInputError, ItemError, Status


class Kind(Enum):
    LIST = auto()
    NUMPY = auto()
    ARROW = auto()
    PANDAS = auto()
    POLARS = auto()
    DUCKDB = auto()


@dataclass(frozen=True, eq=False)
class Form:
    """What a result takes over from the columns that it is made from."""

    kind: Kind
    index: Any = None
    """That of any Series of pandas among them."""
    relation: Any = None
    """The first, if it is DuckDB's. The result is on its connection."""
    nulls: tuple[NDArray[np.bool_], ...] = ()
    """A mask for each that has nulls. One of a single item counts for all."""

    def beside(self, other: "Form", name: str) -> "Form":
        """The form of a result that is also made from `other`, which is the argument `name`."""
        if not (self.index is None or other.index is None or self.index.equals(other.index)):
            raise InvalidInputError(
                f"{name} has another index than the Series beside it, so their rows may not belong"
                " together; align them with reindex, or pair them by position with to_numpy"
            )
        # Arrow's to_pandas would give the result an index that does not fit the Series.
        gives_way = self.kind is Kind.ARROW and other.kind is Kind.PANDAS
        return replace(
            self,
            kind=other.kind if gives_way else self.kind,
            index=other.index if self.index is None else self.index,
            nulls=self.nulls + tuple(it for it in other.nulls if not self._has(it)),
        )

    def null_items(self, length: int) -> NDArray[np.bool_] | None:
        """Which items have a null in any column, if some do."""
        if not self.nulls:
            return None
        found = np.zeros(length, np.bool_)
        for mask in self.nulls:
            # The native half refuses a column of another length, and names it.
            if len(mask) in (1, length):
                found |= mask
        return found

    def series(self, items: Any, name: str) -> Any:
        """A NumPy or Arrow array as a Series or a relation if that is the kind, and else as it is.

        Only a relation's column takes the name.
        """
        if self.kind is Kind.PANDAS:
            import pandas as pd

            if not isinstance(items, np.ndarray):
                items = pd.arrays.ArrowExtensionArray(items)
            return pd.Series(items, self.index, items.dtype, copy=False)
        if self.kind is Kind.POLARS:
            import polars as pl

            return pl.Series(items)
        if self.kind is Kind.DUCKDB:
            return _duckdb.from_arrow(self.relation, name, items)
        return items

    def takes_arrow(self) -> bool:
        """Whether its values are built as an Arrow array. pandas can do without pyarrow."""
        if self.kind is Kind.PANDAS:
            return importlib.util.find_spec("pyarrow") is not None
        return self.kind not in (Kind.LIST, Kind.NUMPY)

    def _has(self, mask: NDArray[np.bool_]) -> bool:
        return any(mask is it for it in self.nulls)


def statuses(results: _native.Results, form: Form | None = None) -> NDArray[np.uint8]:
    """With a form, those of its null items are `NULL`."""
    codes = np.frombuffer(results.statuses(), np.uint8)
    if form is not None and (nulls := form.null_items(len(codes))) is not None:
        codes[nulls] = Status.NULL
    return codes


def any_failed(codes: NDArray[np.uint8]) -> bool:
    return bool(codes.any() and ((codes != 0) & (codes != int(Status.NULL))).any())


def values(
    results: _native.Results, form: Form, name: str = "value", *, is_ragged: bool = False
) -> Any:
    """Raises if any item has failed."""
    made = values_or_nulls(results, form, name, is_ragged=is_ragged)
    if any_failed(codes := statuses(results, form)):
        raise ItemError(codes, made)
    return made


def values_or_nulls(
    results: _native.Results, form: Form, name: str = "value", *, is_ragged: bool = False
) -> Any:
    """Ragged values get the type for any lengths, even if these happen to be equal."""
    results = _with_nulls(results, form)
    width = None if is_ragged else results.width() or None
    if form.takes_arrow():
        # pandas cannot read back a Parquet file in which it wrote a column of a fixed width.
        return form.series(_to_arrow(results, None if form.kind is Kind.PANDAS else width), name)
    if form.kind is Kind.NUMPY and width is not None and not form.nulls:
        return np.frombuffer(results.data(), np.uint8).reshape(-1, width)
    return _objects(results.to_list(), form)


def strings(results: _native.Results, form: Form, name: str = "value") -> Any:
    """Values that are all UTF-8, as strings. Raises if any item has failed."""
    results = _with_nulls(results, form)
    if form.takes_arrow():
        made = form.series(_to_arrow(results, None).cast("large_string"), name)
    else:
        made = _objects(results.to_strings(), form)
    if any_failed(codes := statuses(results)):
        raise ItemError(codes, made)
    return made


def verdicts(valid: NDArray[np.bool_], form: Form) -> Any:
    if form.kind is Kind.LIST:
        return Verdicts(valid.tolist())
    if form.kind is Kind.ARROW:
        return ArrowVerdicts.of(valid)
    column = form.series(valid, "valid")
    return _duckdb.as_verdicts(column) if form.kind is Kind.DUCKDB else column


def _with_nulls(results: _native.Results, form: Form) -> _native.Results:
    nulls = form.null_items(len(results))
    return results if nulls is None else results.blanked(nulls * np.uint8(Status.NULL))


def _objects(items: list[Any], form: Form) -> Any:
    return items if form.kind is Kind.LIST else form.series(np.array(items, dtype=object), "")


def _to_arrow(results: _native.Results, width: int | None) -> Any:
    import pyarrow as pa

    done = statuses(results) == 0
    validity = None if done.all() else pa.array(done).buffers()[1]
    data = pa.py_buffer(results.data())
    if width is not None:
        return pa.Array.from_buffers(pa.binary(width), len(done), [validity, data])
    buffers = [validity, pa.py_buffer(results.offsets()), data]
    return pa.Array.from_buffers(pa.large_binary(), len(done), buffers)
