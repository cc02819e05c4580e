"""Annotations of the public functions. CuPy ships no types, so its arrays are a protocol here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from .lazy import Lazy


class DeviceArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


if TYPE_CHECKING:
    import numpy.typing

DTypeLike: TypeAlias = "numpy.typing.DTypeLike | None"
Order: TypeAlias = Literal["K", "C", "F"]
Out = TypeVar("Out", bound="np.ndarray | DeviceArray")
# A lazy operand does not say where its arrays are, and is taken to be on the host.
HostOperand: TypeAlias = np.ndarray | np.generic | complex | str | bytes | Sequence[Any] | Lazy
