"""Reading and writing a buffer through a view."""

from __future__ import annotations

from dataclasses import replace

from ..._graph.node import Node, in_order
from ..._graph.operations import assigned_where, complex_part
from ..._graph.ufuncs import cost, weight
from ..._graph.views import View, viewed, whole
from ..._plan.access import CUDA, Ints
from ..._plan.costs import STORING
from ..ir.draft import Maker, Ref, type_behind
from ..ir.masked import is_masked, masked_write, value_of
from ..ir.pieces import is_stencil, joined
from ..ir.program import Scope
from ..ir.versions import Array, Blank, Indices, Masked, Reduction, Reshaped, trailing_shape

# A view of a formula computes it again, so beyond these costs it is stored first. Without a limit,
# repeated stencils would grow exponentially.
SLICED, TURNED = 32, 400
MOST_PATCHES = 16


def has_memory(ref: Ref) -> bool:
    return ref.version.leaf is not None


def is_on_device(value: object) -> bool:
    return isinstance(value, Ref) and value.version.type.home is CUDA


def is_large(ref: Ref) -> bool:
    """Return whether an operation on it is worth deferring."""
    mode, kind = ref.log.mode, type_behind(ref)
    if mode.is_static or kind.home is CUDA or not has_memory(ref):
        return True
    return bool(kind.shape) and kind.size >= (mode.min_size or 1)


def mask_of(ref: Ref) -> Node | None:
    """Return the mask of a selection or of indices, and None for any other array."""
    version = ref.version
    return version.mask if isinstance(version, Masked) else None


def blank_of(ref: Ref) -> Blank | None:
    version = ref.version
    return version.blank if type(version) is Array else None


def _patches_of(ref: Ref) -> dict[View, Node]:
    version = ref.version
    return {**version.patches} if type(version) is Array and version.patches else {}


def extract(ref: Ref, cause: str) -> None:
    """See that it is no selection and no indices, but an array of a known length."""
    if mask_of(ref):
        ref.log.needs(cause, ref.buffer, scope=Scope.FOR_ITEMS)


def _wait_until_current(ref: Ref, cause: str) -> None:
    """See that its version has a formula for each item, which no other write will change."""
    log, version = ref.log, ref.version
    if type(version) is Indices:
        extract(ref, cause)
    if type(version) is Reduction:
        log.needs(cause, ref.buffer)
    if not version.is_pending and (writers := log.writers_meeting(ref.buffer)):
        log.needs("a write to an array that overlaps this one", *writers)


def read(ref: Ref) -> Node:
    """Return its present value. That of a selection has the full size."""
    _wait_until_current(ref, "a use of its result")
    node, view, patches = value_of(ref.version.node), ref.view, _patches_of(ref)
    if view in patches:
        node, view = value_of(patches[view]), None
    elif _meets_patch(ref):
        node = _through_patches(ref)
    if view is not None:
        node = ref.log.views.get((node, view)) or _viewed(ref, node, view)
    return complex_part(node, ref.part) if ref.part else node


def _meets_patch(ref: Ref) -> bool:
    others = [patch for patch in _patches_of(ref) if patch != ref.view]
    return not all([ref.view is not None and ref.view.misses(patch) for patch in others])


def _through_patches(ref: Ref) -> Node:
    patches = {view: value_of(node) for view, node in _patches_of(ref).items()}
    whole_value = joined(ref.version.node, patches, ref.log.views) if blank_of(ref) else None
    return whole_value or ref.log.needs("reading a region that was written", ref.buffer)


def _viewed(ref: Ref, node: Node, view: View) -> Node:
    log, size = ref.log, ref.version.type.size
    if node.rule is not None:
        limit = TURNED if view.size == size else SLICED
        slow = 0 if log.mode.is_static else _slow_additions(node)
        spent = log.spend(ref.buffer, slow * view.size // max(size, 1))
        overlaps_others = slow and spent > slow + STORING  # as in a stencil
        if overlaps_others or cost(node, limit) > limit:
            log.needs("a slice of a costly value", ref.buffer, scope=Scope.FOR_VIEWS)
    return viewed(node, view, log.views)


def _slow_additions(root: Node) -> int:
    """Return the weight of its steps that are too slow to repeat."""
    steps = [node for node in in_order([root]) if not node.type.uniform]
    weights = [weight(step.rule.op, step.type.home is CUDA) for step in steps if step.rule]
    return sum([additions for additions in weights if additions > 1])


def end_time_step(ref: Ref) -> None:
    """See that nothing is pending, if a stencil's result is about to be shifted in its turn.

    Every later step of the loop then finds the same log, and the same program.
    """
    log = ref.log
    is_operand = ref.buffer <= log.last_operand
    if log.base.has_shifts and is_operand and is_stencil(ref.version):
        log.needs("the start of another time step", scope=Scope.ALL)


def is_writable(ref: Ref) -> bool:
    """Return whether a write to it can wait, as NumPy would make it without a word."""
    version = ref.version
    memory = version.memory if type(version) is Array else None
    return not (ref.is_frozen or ref.is_scalar) and (memory is None or memory.is_writable)


def make_writable(ref: Ref) -> None:
    """See that its buffer's version can take a write through this view."""
    log, version = ref.log, ref.version
    _wait_until_current(ref, "a write to it")
    parents = [other.parent for other in log.versions.values() if type(other) is Reshaped]
    if type(version) is Reshaped or ref.buffer in parents:
        log.needs("a write to it", ref.buffer)
    if ref.view is not None and ref.view not in (patches := _patches_of(ref)):
        has_base = blank_of(ref) or version.node is version.leaf
        if not has_base or len(patches) >= MOST_PATCHES or _meets_patch(ref):
            log.needs("a write to a region", ref.buffer)


def write(ref: Ref, node: Node) -> None:
    """Append a version in which its items have this value, which has their type."""
    version = ref.version
    if type(version) is not Array:
        version = replace(version, node=node)
    elif ref.view is None:
        version = replace(version, node=node, patches=None, blank=None)
    else:
        version = replace(version, patches=_patches_of(ref) | {ref.view: node})
    ref.log.append(ref.buffer, version)


def write_where(ref: Ref, mask: Node, node: Node, old: Node) -> None:
    """Write `node` to the items that the mask selects. `old` is what `read` gave for them."""
    version, blank = ref.version, blank_of(ref)
    value = assigned_where(mask, node, old, type_behind(ref))
    # Any other array may be written whole, as nothing else has seen it.
    if version.leaf or blank is Blank.UNTOUCHED or is_masked(version.node):
        if ref.view:
            earlier = _patches_of(ref).get(ref.view)
        else:
            earlier = None if blank or version.node is version.leaf else version.node
        value = masked_write(mask, value, earlier)
    write(ref, value)


def shape_of(ref: Ref, cause: str) -> Ints:
    """Return its shape, for which a selection has to be extracted."""
    extract(ref, cause)
    return type_behind(ref).shape


def ndim_of(ref: Ref) -> int:
    version = ref.version
    if isinstance(version, Masked):
        return 1 + len(trailing_shape(version))
    return len(type_behind(ref).shape)


def current_view(ref: Ref, cause: str) -> View:
    shape = shape_of(ref, cause)
    return ref.view or whole(shape)


def view_of(parent: Ref, view: View, make: Maker, part: str = "") -> Ref:
    """Return a view. `make` gives the real one, so that its flags and base are NumPy's."""
    is_whole = view == whole(parent.version.type.shape)
    ref = Ref(parent.log, parent.buffer, None if is_whole else view, part or parent.part or "")
    ref.is_frozen, ref.recipe = parent.is_frozen, (make, parent)
    return ref


def under_new_shape(parent: Ref, node: Node, make: Maker) -> Ref:
    """Return a view that no `View` can spell, of a value that has no memory yet.

    It is a formula of its own for as long as neither is written.
    """
    ref = parent.log.new(Reshaped(node, node.type, parent.buffer))
    ref.is_frozen, ref.recipe = parent.is_frozen, (make, parent)
    return ref
