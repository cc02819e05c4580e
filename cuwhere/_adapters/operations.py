"""The one table of NumPy's functions: what serves each, for expressions and under `fuse`.

CuPy's function of the same name has the same entry.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Function = Callable[..., Any]
Args = Sequence[Any]
Keywords = Mapping[str, Any]
Prepared = Callable[[], Any]  # a call that the function's own line then makes, in no frame of ours
F = TypeVar("F", bound=Function)
# From a call's arguments to those among them that it may write to.
Written = Callable[[Args, Keywords], Args]


def writes_any(args: Args, kwargs: Keywords) -> Args:
    return *args, *kwargs.values()


def writes_first(args: Args, kwargs: Keywords) -> Args:
    return args[:1]


def writes_out(position: int) -> Written:
    """`out` may also be given at this position or a later one."""

    def written(args: Args, kwargs: Keywords) -> Args:
        return [out for out in (*args[position:], kwargs.get("out")) if out is not None]

    return written


def writes_nothing(args: Args, kwargs: Keywords) -> Args:
    return ()


class Operation:
    __slots__ = ("makes", "name", "route", "rule", "written")

    def __init__(
        self,
        name: str,
        rule: Function | None = None,
        written: Written = writes_any,
    ) -> None:
        self.name, self.written = name, written
        # Defers it under `fuse`. It takes the log, and then the function's arguments.
        self.rule = rule
        # Runs it by our kernels. It takes the function's arguments, and may give NotImplemented.
        self.route: Function | None = None
        self.makes = False  # whether its rule needs no array among the arguments


OPERATIONS: dict[Function, Operation] = {}


def operation_of(function: Function) -> Operation:
    if function not in OPERATIONS:
        OPERATIONS[function] = Operation(function.__name__)
    return OPERATIONS[function]


def route_of(function: Function) -> Function | None:
    operation = OPERATIONS.get(function)
    return operation.route if operation else None


def routes(*functions: Function) -> Callable[[F], F]:
    def register(route: F) -> F:
        for function in functions:
            operation_of(function).route = route
        return route

    return register


def defers(
    *functions: Function,
    written: Written = writes_any,
    makes: bool = False,
) -> Callable[[F], F]:
    """A method is named by its function in `np.ndarray`."""

    def register(rule: F) -> F:
        for operation in map(operation_of, functions):
            operation.rule, operation.written = rule, written
            operation.makes = makes
        return rule

    return register
