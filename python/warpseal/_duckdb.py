"""DuckDB's columns, which are relations of one column."""

import functools
import json
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from ._verdicts import NO_TRUTH
from .errors import InvalidInputError, UnsupportedError


def is_relation(items: object) -> bool:
    """DuckDB is not imported for this: a caller who has a relation has done so."""
    return isinstance(items, getattr(sys.modules.get("duckdb"), "DuckDBPyRelation", ()))


def to_arrow(name: str, relation: Any, *, needs_order: bool = True) -> Any:
    """Runs the relation's query. `name` is that of the argument, for errors."""
    if sys.modules["duckdb"].__version__.startswith(("0.", "1.")):
        raise UnsupportedError(
            f"{name} is a relation, which needs DuckDB 2; pass a column of to_arrow_table()"
        )
    if len(relation.columns) != 1:
        raise TypeError(f'{name} has {len(relation.columns)} columns; pass one, as in rows["name"]')
    # Each column is a query of its own, and the results are paired with the rows by position.
    if needs_order and not _keeps_order(relation):
        raise InvalidInputError(
            f"the query of {name} may give other rows or another order each time, so they cannot"
            " be paired with other columns; take the columns from rows.materialize()"
        )
    return relation.to_arrow_table().column(0)


def from_arrow(beside: Any, name: str, column: Any) -> Any:
    """A relation of the column, on the connection of the relation `beside`."""
    import pyarrow as pa

    # DuckDB finds the variable by its name, and the relation keeps the table alive.
    warpseal_results = pa.table({name: column})  # noqa: F841
    return beside.query("warpseal_inputs", "FROM warpseal_results")


def as_verdicts(relation: Any) -> Any:
    relation.__class__ = _verdicts_class(relation.__class__)
    return relation


@functools.cache
def _verdicts_class(relation_class: Any) -> type:
    class Verdicts(relation_class):
        """A relation that has no truth value, since `if` takes any with rows for true."""

        __slots__ = ()

        def __bool__(self) -> NoReturn:
            raise ValueError(NO_TRUTH)

        def __iter__(self) -> Iterator[bool]:
            return iter(self.to_arrow_table().column(0).to_pylist())

        def all(self) -> bool:
            """Whether every verdict is true."""
            return len(self.filter("NOT valid")) == 0

    return Verdicts


def _keeps_order(relation: Any) -> bool:
    setting = "SELECT current_setting('preserve_insertion_order')"
    [(scans_keep_order,)] = relation.query("warpseal_inputs", setting).fetchall()

    def is_ordered(step: dict[str, Any]) -> bool:
        name, children = step["name"], step["children"]
        if name in ("ORDER_BY", "TOP_N", "COLUMN_DATA_SCAN"):
            return True
        # This is how `IN` looks values up in a long list.
        if step["extra_info"].get("Join Type") == "MARK":
            return is_ordered(children[0]) and children[1]["name"] == "COLUMN_DATA_SCAN"
        is_join = name.endswith("_JOIN") and name != "POSITIONAL_JOIN"
        if is_join or name.endswith("GROUP_BY") or name in ("WINDOW", "CROSS_PRODUCT"):
            return False
        return scans_keep_order and all(map(is_ordered, children))

    plan = relation.explain(format="json")
    is_sampled = '"Sample Method":' in plan or '"Sample Size":' in plan
    return not is_sampled and all(map(is_ordered, json.loads(plan)))
