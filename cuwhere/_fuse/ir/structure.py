"""When two logs are equal, so that each round of a loop can go on from the same one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields
from typing import Any

from ..._graph.node import Node
from ..._graph.slots import Slot
from .log import Log
from .versions import Memory


def structure_of(log: Log) -> Hashable:
    """Return a key for a log that extends no other."""
    positions = {node: at for at, node in enumerate(log.new_nodes)}

    def key(value: Any) -> Hashable:
        if type(value) is Node:
            return positions[value]
        if type(value) is Memory:
            example = value.example
            like: Any = None if example is None else (type(example), example.dtype.isbuiltin)
            return (
                positions[value.leaf],
                value.is_writable,
                value.overlaps,
                value.is_temporary,
                like,
            )
        if type(value) is dict:
            return tuple([(view, positions[node]) for view, node in value.items()])
        return tuple(map(key, value)) if type(value) is tuple else value

    nodes = [(*_own_key(node), *map(key, node.operands)) for node in positions]
    entries: list[Any] = [
        (buffer, type(version), *[key(getattr(version, field.name)) for field in fields(version)])
        for buffer, version in log.entries
    ]
    return log.mode, log.count, *nodes, *entries


def _own_key(node: Node) -> tuple[Hashable, ...]:
    if node.rule:
        return node.type, node.rule.op, *node.rule.reads
    return node.type, node.data if type(node.data) is Slot else node.data.tobytes()
