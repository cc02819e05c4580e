"""The entries of a log as text. A formula names an earlier buffer whose value it reads."""

from __future__ import annotations

from collections.abc import Iterable

from ..._graph.formula import formula_text
from ..._graph.node import Node, Type
from ..._plan.access import Access
from .masked import value_of
from .versions import Array, Found, Indices, Reduction, Reshaped, Selection, Version


def entries_text(entries: Iterable[tuple[int, Version]]) -> str:
    lines, names = [], dict[Node, str]()
    for buffer, version in entries:
        name = f"r{buffer}"
        lines.append(f"{name}: {type_text(version.type)} = {_value_text(version, names)}")
        if version.is_pending and version.leaf:  # its name goes on meaning its memory
            name += "'"
            lines[-1] = lines[-1].replace(":", "':", 1)
        names = {node: other for node, other in names.items() if other != name}
        if type(version) is Array and version.node.rule and not version.patches:
            names.setdefault(value_of(version.node), name)
    return "\n".join(lines)


def type_text(kind: Type | Access) -> str:
    return f"{kind.dtype}[{', '.join(map(str, kind.shape))}]"


def _value_text(version: Version, names: dict[Node, str]) -> str:
    text = formula_text(version.node, names)
    match version:
        case Array(memory=memory) if memory and not version.is_pending:
            overlaps = "".join(f", overlapping r{other}" for other in sorted(memory.overlaps))
            return f"in memory{overlaps}"
        case Array(patches=patches) if patches:
            parts = [f"{view} = {formula_text(node, names)}" for view, node in patches.items()]
            return f"{version.blank.name.lower() if version.blank else text} but {'; '.join(parts)}"
        case Selection(mask=mask):
            return f"{text} where {formula_text(mask, names)}"
        case Indices(mask=mask, axis=axis):
            return f"nonzero({formula_text(mask, names)})[{axis}]"
        case Reduction(kind=kind) if kind.fold:
            return f"{kind.fold.function.__name__}.reduce({text}, {kind.fold.axes})"
        case Reshaped(parent=parent):
            return f"r{parent}, reshaped"
        case Found(function=function):
            arguments = [formula_text(node, names) for node in version.formulas()]
            return f"{function.__name__}({', '.join(arguments)})"
    return text
