"""Writes LLVM's text for operations on vectors. No flag lets it reorder or contract them."""

from __future__ import annotations

import itertools
import struct
from typing import NamedTuple

import numpy as np

_FLOATS = {"float": "f32", "double": "f64"}


class Vector(NamedTuple):
    lanes: int
    element: str  # a bool is "i1" as a test gives it, and "i8" as memory holds it
    name: str

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOATS

    @property
    def bits(self) -> int:
        return int(_FLOATS.get(self.element, self.element)[1:])

    def filled(self, number: float) -> Vector:
        """A constant of the same type."""
        text = f"0x{struct.pack('>d', number).hex()}" if self.is_float else number
        return self._replace(name=f"splat ({self.element} {text})")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def element_of(dtype: np.dtype) -> str:
    """Whatever is no native float32 or float64 is held as an integer of its width."""
    if dtype.kind == "f" and dtype.isnative and dtype.itemsize in (4, 8):
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{8 * dtype.itemsize}"


class Writer:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.block = "entry"
        self._numbers = itertools.count()

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {instruction}")
        return name

    def intrinsic(self, returns: str, name: str, *arguments: str) -> str:
        """The text of a call. Each argument is its type, a space and its name."""
        types = ", ".join(argument.rpartition(" ")[0] for argument in arguments)
        self.declarations[f"declare {returns} @llvm.{name}({types})"] = None
        return f"call {returns} @llvm.{name}({', '.join(arguments)})"

    def unary(self, operation: str, a: Vector) -> Vector:
        return a._replace(name=self.let(f"{operation} {a}"))

    def binary(self, operation: str, a: Vector, b: Vector) -> Vector:
        return a._replace(name=self.let(f"{operation} {a}, {b.name}"))

    def compare(self, predicate: str, a: Vector, b: Vector) -> Vector:
        test = "fcmp" if a.is_float else "icmp"
        return self.binary(f"{test} {predicate}", a, b)._replace(element="i1")

    def call(self, function: str, a: Vector, *others: Vector) -> Vector:
        """An intrinsic whose arguments and result are of one type."""
        name, vectors = (
            f"llvm.{function}.v{a.lanes}{_FLOATS.get(a.element, a.element)}",
            (a, *others),
        )
        self.declarations[f"declare {a.type} @{name}({', '.join(v.type for v in vectors)})"] = None
        return a._replace(name=self.let(f"call {a.type} @{name}({', '.join(map(str, vectors))})"))

    def convert(self, operation: str, a: Vector, element: str) -> Vector:
        to = a._replace(element=element)
        return a if to == a else to._replace(name=self.let(f"{operation} {a} to {to.type}"))

    def select(self, mask: Vector, a: Vector, b: Vector) -> Vector:
        if a.element != b.element:
            a, b = self.stored(a), self.stored(b)
        return a._replace(name=self.let(f"select {mask}, {a}, {b}"))

    def truth(self, a: Vector) -> Vector:
        if a.element == "i1":
            return a
        return self.compare("une" if a.is_float else "ne", a, a.filled(0))

    def negated(self, mask: Vector) -> Vector:
        return self.binary("xor", mask, mask.filled(1))

    def stored(self, a: Vector) -> Vector:
        return self.convert("zext", a, "i8") if a.element == "i1" else a

    def as_integers(self, a: Vector) -> Vector:
        return self.convert("bitcast", a, f"i{a.bits}")

    def any(self, mask: Vector) -> str:
        return self.let(self.intrinsic("i1", f"vector.reduce.or.v{mask.lanes}i1", str(mask)))
