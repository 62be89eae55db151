"""Native results, in the kind of column that the caller gave."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._verdicts import ArrowVerdicts, Verdicts
from .errors import InvalidInputError, ItemError


class Kind(Enum):
    LIST = auto()
    NUMPY = auto()
    ARROW = auto()
    PANDAS = auto()
    POLARS = auto()


@dataclass(frozen=True, eq=False)
class Form:
    """What a result takes over from the columns that it is made from."""

    kind: Kind
    index: Any = None
    """That of any Series of pandas among them."""

    def beside(self, other: "Form", name: str) -> "Form":
        """The form of a result that is also made from `other`, which is the argument `name`."""
        if not (self.index is None or other.index is None or self.index.equals(other.index)):
            raise InvalidInputError(
                f"{name} has another index than the Series beside it, so their rows may not belong"
                " together; align them with reindex, or pair them by position with to_numpy"
            )
        # Arrow's to_pandas would give the result an index that does not fit the Series.
        gives_way = self.kind is Kind.ARROW and other.kind is Kind.PANDAS
        kind = other.kind if gives_way else self.kind
        return Form(kind, other.index if self.index is None else self.index)

    def series(self, items: Any, dtype: Any = None) -> Any:
        """The items as a Series if that is the kind, and else as they are."""
        if self.kind is Kind.PANDAS:
            import pandas as pd

            return pd.Series(items, self.index, dtype)
        if self.kind is Kind.POLARS:
            import polars as pl

            return pl.Series(items)
        return items


def statuses(results: _native.Results) -> NDArray[np.uint8]:
    return np.frombuffer(results.statuses(), np.uint8)


def values(results: _native.Results, form: Form, *, is_ragged: bool = False) -> Any:
    """Raises if any item has failed."""
    made, codes = values_or_nulls(results, form, is_ragged=is_ragged), statuses(results)
    if codes.any():
        raise ItemError(codes, made)
    return made


def values_or_nulls(results: _native.Results, form: Form, *, is_ragged: bool = False) -> Any:
    """Ragged values get the type for any lengths, even if these happen to be equal."""
    width = None if is_ragged else results.width() or None
    if form.kind in (Kind.ARROW, Kind.POLARS):
        return form.series(_to_arrow(results, width))
    if form.kind is Kind.NUMPY and width is not None:
        return np.frombuffer(results.data(), np.uint8).reshape(-1, width)
    return _objects(results.to_list(), form)


def strings(results: _native.Results, form: Form) -> Any:
    """Values that are all UTF-8, as strings."""
    if form.kind in (Kind.ARROW, Kind.POLARS):
        return form.series(_to_arrow(results, None).cast("large_string"))
    return _objects([(item or b"").decode() for item in results.to_list()], form)


def verdicts(valid: NDArray[np.bool_], form: Form) -> Any:
    if form.kind is Kind.LIST:
        return Verdicts(valid.tolist())
    return ArrowVerdicts.of(valid) if form.kind is Kind.ARROW else form.series(valid)


def _objects(items: list[Any], form: Form) -> Any:
    return items if form.kind is Kind.LIST else form.series(np.array(items, dtype=object), object)


def _to_arrow(results: _native.Results, width: int | None) -> Any:
    import pyarrow as pa

    done = statuses(results) == 0
    validity = None if done.all() else pa.array(done).buffers()[1]
    data = pa.py_buffer(results.data())
    if width is not None:
        return pa.Array.from_buffers(pa.binary(width), len(done), [validity, data])
    buffers = [validity, pa.py_buffer(results.offsets()), data]
    return pa.Array.from_buffers(pa.large_binary(), len(done), buffers)
