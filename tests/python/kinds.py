"""Each kind of column, made from a list and back."""

from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def relation(items: list[Any]) -> duckdb.DuckDBPyRelation:
    return duckdb.from_arrow(pa.table({"item": items}))


KINDS: list[Callable[[list[Any]], Any]] = [
    list,
    lambda items: np.array(items, object),
    pa.array,
    pd.Series,
    pl.Series,
    relation,
]


def as_list(column: Any) -> list[Any]:
    if isinstance(column, duckdb.DuckDBPyRelation):
        return [item for (item,) in column.fetchall()]
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return [bytes(row) for row in column]
    return list(column) if isinstance(column, list) else pa.array(column).to_pylist()
