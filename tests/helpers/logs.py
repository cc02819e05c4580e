"""Writes logs by the rules, from types alone. No array is ever made."""

import operator

import numpy as np

from cuwhere._adapters.operations import OPERATIONS
from cuwhere._fuse.ir.draft import Draft, Ref
from cuwhere._fuse.ir.log import Log, Mode
from cuwhere._fuse.ir.program import EVERYTHING
from cuwhere._fuse.ir.verify import verify_log, verify_program
from cuwhere._fuse.ir.versions import roots_of, stored
from cuwhere._fuse.rules.indexing import GET_ITEM, SET_ITEM
from cuwhere._fuse.rules.ufuncs import OPERATOR_OPERATIONS, ufunc_operation
from cuwhere._fuse.schedule import schedule
from cuwhere._graph.node import in_order, type_of
from cuwhere._plan.access import CPU, Access, dense_strides

RULES = OPERATIONS | OPERATOR_OPERATIONS | {operator.getitem: GET_ITEM, operator.setitem: SET_ITEM}
TERABYTE = (1 << 19, 1 << 19)  # of float32, so that nothing could allocate it


class Script:
    def __init__(self):
        self.log = Log(Mode(0))

    def array(self, shape=TERABYTE, dtype="f4", overlaps=()):
        """Return an array that is in memory."""
        dtype = np.dtype(dtype)
        kind = type_of(Access(CPU, dtype, None, shape, dense_strides(shape, dtype.itemsize)), False)
        facts = {"overlaps": frozenset(ref.buffer for ref in overlaps)}
        return self._append(lambda draft: draft.new(stored(draft.count + 1, kind, **facts)))

    def __call__(self, function, *args, **kwargs):
        operation = ufunc_operation(function) if type(function) is np.ufunc else RULES[function]
        return self._append(operation.rule, *args, **kwargs)

    def _append(self, rule, *args, **kwargs):
        draft = Draft(self.log, None, {})
        for ref in args:
            if isinstance(ref, Ref):
                ref.log = draft
        result = rule(draft, *args, **kwargs)
        entries, old = draft.new_entries(), self.log.nodes()
        nodes = [n for n in in_order(roots_of(v for _, v in entries)) if n not in old]
        self.log = Log(self.log.mode, self.log, entries, draft.count, draft.views, nodes)
        verify_log(self.log)
        return result

    def program(self, *live, request=EVERYTHING):
        program = schedule(self.log, [ref.buffer for ref in live], request)
        verify_program(program, self.log, request)
        return program
