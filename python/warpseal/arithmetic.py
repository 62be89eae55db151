"""Batch arithmetic on a curve and in its field, on vectors that stay on the GPU between calls.

>>> import warpseal
>>> curve = warpseal.Engine().arithmetic("p256")
>>> points = curve.multiply_base(curve.scalars([(1).to_bytes(32), (2).to_bytes(32)]))
>>> curve.double(points).read()[0] == points.read()[1]
True

An invalid item keeps its status through every later call, and `read` reports it. A null stays a
null. Of two operands, one may have a single item, which then serves for all.
"""

from dataclasses import replace
from typing import Any

from . import _native, _reader, _results
from ._columns import Items
from ._reader import Encoding
from ._results import Form

__all__ = ["Arithmetic", "FieldElements", "Points", "Scalars"]


class _Vector:
    def __init__(self, native: _native.Vector, form: Form) -> None:
        self._native, self._form = native, form

    def __len__(self) -> int:
        return len(self._native)

    def read(self) -> Any:
        """The items, as a column like the one that they came from.

        If any has failed, `errors.ItemError` is raised, which holds the others.
        """
        return _results.values(self._native.read(), self._form)


class Points(_Vector):
    """Points of a curve. They are read uncompressed, and infinity as zeros."""


class Scalars(_Vector):
    """Integers below a group's order."""


class FieldElements(_Vector):
    """Integers modulo a curve's prime."""


class Arithmetic:
    """Loads and combines the vectors of one group. `Engine.arithmetic` gives it.

    Integers are big-endian and of the curve's width. On Edwards25519 they are little-endian, and
    points are as in RFC 8032.
    """

    def __init__(self, native: _native.Arithmetic) -> None:
        self._native = native

    @property
    def group(self) -> str:
        """Such as "p256"."""
        return self._native.group()

    def points(self, points: Items, *, encoding: Encoding = None) -> Points:
        """Loads SEC 1 points, compressed or not."""
        column, form = _reader.read("points", points, encoding)
        return Points(self._native.points(column), form)

    def scalars(self, scalars: Items, *, encoding: Encoding = None) -> Scalars:
        """Loads integers from zero to below the order."""
        column, form = _reader.read("scalars", scalars, encoding)
        return Scalars(self._native.scalars(column), form)

    def field_elements(self, elements: Items, *, encoding: Encoding = None) -> FieldElements:
        """Loads integers from zero to below the prime."""
        column, form = _reader.read("elements", elements, encoding)
        return FieldElements(self._native.field_elements(column), form)

    def hash_to_curve(self, domain: bytes, messages: Items, *, encoding: Encoding = None) -> Points:
        """RFC 9380's P256_XMD:SHA-256_SSWU_RO_, under a domain separation tag."""
        column, form = _reader.read("messages", messages, encoding)
        return Points(self._native.hash(domain, column, True), form)

    def encode_to_curve(
        self, domain: bytes, messages: Items, *, encoding: Encoding = None
    ) -> Points:
        """RFC 9380's P256_XMD:SHA-256_SSWU_NU_, whose points are not uniform."""
        column, form = _reader.read("messages", messages, encoding)
        return Points(self._native.hash(domain, column, False), form)

    def field_multiply(self, a: FieldElements, b: FieldElements) -> FieldElements:
        """The products."""
        return FieldElements(*self._calculate("field_multiply", a, b))

    def field_invert(self, elements: FieldElements) -> FieldElements:
        """The inverses. Zero fails."""
        return FieldElements(*self._calculate("field_invert", elements))

    def add(self, p: Points, q: Points) -> Points:
        """The sums of any points: equal, opposite or infinite ones too."""
        return Points(*self._calculate("add", p, q))

    def double(self, points: Points) -> Points:
        """Twice each point."""
        return self.add(points, points)

    def multiply(self, scalars: Scalars, points: Points) -> Points:
        """Each scalar times its point, in constant time."""
        return Points(*self._calculate("multiply", scalars, points))

    def multiply_base(self, scalars: Scalars) -> Points:
        """Each scalar times the generator, in constant time."""
        return Points(*self._calculate("multiply_base", scalars))

    def multiply_base_vartime(self, scalars: Scalars) -> Points:
        """As `multiply_base` and faster, for public scalars only: its time reveals them."""
        return Points(*self._calculate("multiply_base_vartime", scalars))

    def _calculate(self, name: str, *operands: _Vector) -> tuple[_native.Vector, Form]:
        if not all(isinstance(operand, _Vector) for operand in operands):
            raise TypeError(f"{name} takes vectors: load them with points, scalars and the like")
        first, last = operands[0], operands[-1]
        if len(first) == len(last) != 1:
            form = first._form.beside(last._form, "the second operand")
        else:
            form, other = (
                (first._form, last._form) if len(first) != 1 else (last._form, first._form)
            )
            form = form.beside(replace(form, nulls=other.nulls), "the second operand")
        return self._native.calculate(name, [operand._native for operand in operands]), form
