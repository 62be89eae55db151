"""Verdicts that `if` cannot take for true while one of them is False.

NumPy's arrays and the Series of pandas and Polars are such already.
"""

from collections.abc import Iterator
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from .errors import UnsupportedError

NO_TRUTH = "there is a verdict for each item; use all()"


class Verdicts(list[bool]):
    """A list that has no truth value, since `[False]` would count as true."""

    def __bool__(self) -> NoReturn:
        raise ValueError(NO_TRUTH)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Verdicts(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return Verdicts([*self, *other]) if isinstance(other, list) else NotImplemented

    def copy(self) -> "Verdicts":
        return Verdicts(self)


class ArrowVerdicts(np.ndarray[Any, np.dtype[np.bool_]]):
    """Stands in for a `pyarrow.BooleanArray`, which `if` takes for true unless it is empty.

    It has those of that class's methods that NumPy lacks, and pyarrow takes it as a column, a mask
    or an operand. `pyarrow.array` gives the plain array.
    """

    # pyarrow cannot make an instance of a subclass of its arrays, and beside those its compute
    # functions take only lists and NumPy's arrays. A view or copy that NumPy or pandas makes has
    # no `_array`, and acts as any array of theirs.
    _array: Any = None

    @classmethod
    def of(cls, valid: NDArray[np.bool_]) -> Self:
        import pyarrow as pa

        if pa.scalar(False):
            raise UnsupportedError("pyarrow 21 or later is needed: this one takes False for true")
        verdicts = valid.view(cls)
        verdicts._array = pa.array(valid)
        verdicts.flags.writeable = False
        return verdicts

    def __bool__(self) -> bool:
        if self._array is not None:
            raise ValueError(NO_TRUTH)
        return super().__bool__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._array is None:
            raise AttributeError(name)
        return getattr(self._array, name)

    def __getitem__(self, index: Any) -> Any:
        if self._array is not None and isinstance(index, int | np.integer):
            return self._array[index]
        if self._array is not None and isinstance(index, slice):
            return self.of(np.asarray(self)[index])
        return np.asarray(self)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self) if self._array is None else self._array)

    def __array_wrap__(self, array: Any, *context: Any, **keywords: Any) -> Any:
        return np.asarray(array)[()]

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(np.asarray(self) if self._array is None else self._array, type)

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        return self.__arrow_array__().__arrow_c_array__(requested_schema)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        import pyarrow as pa

        return pa.chunked_array([self.__arrow_array__()]).__arrow_c_stream__(requested_schema)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray if self._array is None else self.of, (np.array(self),)

    def __repr__(self) -> str:
        return f"ArrowVerdicts({np.asarray(self)})"

    def __str__(self) -> str:
        return str(np.asarray(self))

    def slice(self, offset: int = 0, length: int | None = None) -> Any:
        """As Arrow's."""
        return self[offset : None if length is None else offset + length]

    def to_pylist(self) -> Verdicts:
        """As Arrow's."""
        return Verdicts(np.asarray(self).tolist())
