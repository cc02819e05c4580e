"""Rewrites a function so that whatever can run code or touch an array goes through `hooks`.

Control flow stays Python's. Most hooks return the call to make, and the rewritten line makes it:
`f(x)` becomes `hooks.call(f, x)()`. So the callee's caller is the user's own frame, as tracebacks,
`stacklevel` and `super()` need. Syntax that has no method here makes the function opaque.

The tree is shared with later calls, so every method builds new nodes.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any

from .bindings import assigned_names, only_clears, rebound_names
from .source import Function, Source, Unreadable
from .syntax import (
    HOOKS,
    UNBOUND,
    Temporary,
    changed,
    chooses_text,
    hook_call,
    line_of_name,
    loading,
    making,
    method_name,
    no_parameters,
    origin_of,
    pattern_of,
    placed,
    unpacks,
)

READS_ITS_FRAME = {"locals", "vars", "dir", "eval", "exec", "breakpoint"}
# These use up a generator at once, so it can be inlined, and never outlives its line.
CONSUMERS = {"sum", "any", "all", "min", "max", "tuple", "list", "dict"}
# Python runs no code for these themselves.
HARMLESS = (ast.Return, ast.Try, ast.TryStar, ast.ExceptHandler, ast.Pass, ast.Break)
HARMLESS += (ast.Continue, ast.Global, ast.Nonlocal, ast.Constant, ast.Slice, ast.JoinedStr)  # type: ignore[assignment]


def rewritten(rewriter: Rewriter, hooks: object) -> CodeType:
    """Return the rewritten code, which calls `hooks.entered()` first and `hooks.left()` last."""
    source = rewriter.source
    try:
        function = rewriter.function(source.function)
        code = source.compiled(ast.fix_missing_locations(function))
    except (SyntaxError, RecursionError) as error:
        raise Unreadable(f"it cannot be rewritten: {error}") from None
    return _with_constants(code, {HOOKS: hooks, UNBOUND: NameError})


def _with_constants(code: CodeType, objects: dict[str, object]) -> CodeType:
    def replaced(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _with_constants(constant, objects)
        return objects.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


class Rewriter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._owner = (source.owner or "").lstrip("_")
        self._outer: set[str] = set()  # names that it assigns, but are not its own
        self._rebound: set[str] = set()  # names that may have a value when they are assigned
        self._free, self._locals = source.code.co_freevars, source.code.co_varnames
        self._numbers = itertools.count()

    def function(self, node: Function) -> ast.FunctionDef:
        if isinstance(node, ast.Lambda):
            body: list[ast.stmt] = [placed(node.body, ast.Return(node.body))]
            node = placed(node, ast.FunctionDef("", node.args, body, [], None))  # type: ignore[call-overload]
        assert isinstance(node, ast.FunctionDef)
        for part in ast.walk(node):
            if isinstance(part, ast.Global | ast.Nonlocal):
                self._outer.update(part.names)
        self._rebound = rebound_names(node) | self._outer
        keywords, first = node.args.kwarg, node.body[0]
        start: list[ast.stmt] = [ast.Expr(hook_call(first, "entered"))]
        if self._free:  # one that only an annotation names must still take its cell
            start.insert(0, ast.Nonlocal([*self._free]))
        if keywords:
            start.append(ast.Expr(hook_call(first, "made", loading(keywords.arg))))
        end = ast.Expr(hook_call(first, "left"))
        guarded = ast.Try(self.block(node.body), [], [], [end])
        return changed(node, body=[placed(first, statement) for statement in (*start, guarded)])

    def _temporary(self, place: ast.AST) -> Temporary:
        return Temporary(place, next(self._numbers))

    def _mangled(self, name: str) -> str:
        is_private = self._owner and name.startswith("__") and not name.endswith("__")
        return f"_{self._owner}{name}" if is_private else name

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return self.block(node) if node and isinstance(node[0], ast.stmt) else self.each(node)
        if not isinstance(node, ast.AST):
            return node.value if isinstance(node, Temporary) else node
        if isinstance(node, HARMLESS):
            return changed(node, **{name: self.visit(part) for name, part in ast.iter_fields(node)})
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Unreadable(f"it has a {type(node).__name__} at line {node.lineno}")  # type: ignore[attr-defined]
        return method(node)

    def each(self, nodes: Iterable[ast.AST | None]) -> list[Any]:
        return [*map(self.visit, nodes)]

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            new, before = self.visit(statement), self._dropping(statement)
            clears = before and only_clears(statement)
            after = [ast.Expr(hook_call(statement, "dropped"))] if clears else []
            for part in (*before, *([new] if isinstance(new, ast.stmt) else new), *after):
                block.append(part if hasattr(part, "lineno") else placed(statement, part))
        return block

    def _dropping(self, node: ast.stmt) -> list[ast.stmt]:
        """Return statements that show the trace the old value of each variable that it assigns."""
        unbound = ast.ExceptHandler(ast.Constant(UNBOUND), None, [ast.Pass()])
        names = sorted(self._rebound.intersection(assigned_names(node)))
        calls = [ast.Expr(hook_call(node, "dropping", loading(name))) for name in names]
        return [placed(node, ast.Try([call], [placed(node, unbound)], [], [])) for call in calls]

    # Expressions

    def _Name(self, node: ast.Name) -> ast.expr:
        return node

    def _Call(self, node: ast.Call) -> ast.expr:
        function, place = node.func, line_of_name(node, node.func)
        name = function.id if isinstance(function, ast.Name) else None
        if name in READS_ITS_FRAME and not (name in ("vars", "dir") and node.args):
            raise Unreadable(f"it calls {name}")
        if method_name(node) == "assign" and any(
            chooses_text(k.value) for k in node.keywords if k.arg
        ):
            return self._assign_choices(node)
        call = hook_call(place, "call", self.visit(function), *self.each(node.args))
        call.keywords = self.each(node.keywords)
        generator = node.args[0] if len(node.args) == 1 and not node.keywords else None
        if name in CONSUMERS and isinstance(generator, ast.GeneratorExp):
            consume = hook_call(place, "consume", self.visit(function), self._looping(generator))
            is_builtin = hook_call(place, "is_consumer", function)
            return placed(place, ast.IfExp(is_builtin, making(consume), making(call)))
        return making(call)

    def _choice(self, node: Any) -> ast.expr:
        """Rewrite a value that goes straight to one of the hooks of `choices`."""
        if not chooses_text(node):
            return self.visit(node)
        place, arguments = line_of_name(node, node.func), map(self._choice, node.args)
        call = hook_call(place, "choose", self.visit(node.func), *arguments)
        call.keywords = self.each(node.keywords)
        return making(call)

    def _assign_choices(self, node: ast.Call) -> ast.expr:
        place = line_of_name(node, node.func)
        call = hook_call(place, "assign_choices", self.visit(node.func), *self.each(node.args))
        call.keywords = [
            changed(keyword, value=self._choice(keyword.value))
            if keyword.arg
            else self.visit(keyword)
            for keyword in node.keywords
        ]
        return making(call)

    def _keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        return changed(node, value=value if node.arg else hook_call(node, "mapping", value))

    def _Starred(self, node: ast.Starred) -> ast.expr:
        return changed(node, value=self._unpacked(node.value))

    def _Attribute(self, node: ast.Attribute) -> ast.expr:
        place = line_of_name(node, node)
        return making(
            hook_call(place, "get_attribute", self.visit(node.value), self._mangled(node.attr))
        )

    def _Subscript(self, node: ast.Subscript) -> ast.expr:
        return making(hook_call(node, "get_item", self.visit(node.value), self.visit(node.slice)))

    def _BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.each([node.left, node.right])
        origins = origin_of(node.left), origin_of(node.right)
        given = origins if any(origins) else None
        return making(hook_call(node, "binary", *operands, type(node.op).__name__, given))

    def _UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return changed(node, operand=self._tested(node.operand))
        operand, origin = self.visit(node.operand), origin_of(node.operand)
        return making(hook_call(node, "unary", operand, type(node.op).__name__, origin))

    def _Compare(self, node: ast.Compare) -> ast.expr:
        left, links = self.visit(node.left), []
        for op, operand in zip(node.ops[:-1], node.comparators):
            kept = self._temporary(node)
            right = hook_call(node, "link", self.visit(operand), kept.number)
            links.append(hook_call(node, "tested", self._link(node, left, op, right)))
            left = kept.value
        last = self._link(node, left, node.ops[-1], self.visit(node.comparators[-1]))
        return placed(node, ast.BoolOp(ast.And(), [*links, last])) if links else last

    def _link(self, place: ast.AST, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        test: ast.expr
        if isinstance(op, ast.Is | ast.IsNot):
            if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
                return placed(place, ast.Compare(left, [op], [right]))
            test = hook_call(place, "same", left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            test = making(hook_call(place, "contains", left, right))
        else:
            return making(hook_call(place, "binary", left, right, type(op).__name__))
        is_negated = isinstance(op, ast.IsNot | ast.NotIn)
        return placed(place, ast.UnaryOp(ast.Not(), test)) if is_negated else test

    def _BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *first, last = node.values
        return changed(node, values=[*map(self._tested, first), self.visit(last)])

    def _IfExp(self, node: ast.IfExp | ast.If) -> ast.AST:
        body, orelse = self.visit(node.body), self.visit(node.orelse)
        return changed(node, test=self._tested(node.test), body=body, orelse=orelse)

    _If = _IfExp

    def _While(self, node: ast.While) -> ast.AST:
        body, orelse = self._round(node.body), self.block(node.orelse)
        return changed(node, test=self._tested(node.test), body=body, orelse=orelse)

    def _round(self, body: list[ast.stmt], before: Sequence[ast.stmt] = ()) -> list[ast.stmt]:
        mark = placed(body[0], ast.Expr(hook_call(body[0], "next_round")))
        return [*before, mark, *self.block(body)]

    def _tested(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):  # or Python would test the deciding operand twice
            return changed(node, values=[*map(self._tested, node.values)])
        new = self.visit(node)
        is_bool = isinstance(new, ast.Compare | ast.UnaryOp | ast.Constant)
        return new if is_bool else hook_call(node, "tested", new)

    def _NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return changed(node, value=self._for_name(node.target.id, self.visit(node.value), node))

    def _for_name(self, name: str, value: ast.expr, place: ast.AST) -> ast.expr:
        return hook_call(place, "escaping", value) if name in self._outer else value

    def _FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        value = hook_call(node, "shown", self.visit(node.value))
        return changed(node, value=value, format_spec=self.visit(node.format_spec))

    def _Tuple(self, node: ast.Tuple) -> ast.expr:
        return changed(node, elts=self.each(node.elts))

    def _List(self, node: ast.List) -> ast.expr:
        return hook_call(node, "made", changed(node, elts=self.each(node.elts)))

    def _Set(self, node: ast.Set) -> ast.expr:
        return changed(node, elts=[*map(self._key, node.elts)])

    def _Dict(self, node: ast.Dict) -> ast.expr:
        keys = [key and self._key(key) for key in node.keys]
        values = [
            value if key else hook_call(node, "mapping", value)
            for key, value in zip(keys, self.each(node.values))
        ]
        return hook_call(node, "made", changed(node, keys=keys, values=values))

    def _key(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            return changed(node, value=hook_call(node, "shown", self.visit(node.value)))
        return node if isinstance(node, ast.Constant) else hook_call(node, "key", self.visit(node))

    # Loops within expressions

    def _ListComp(self, node: ast.ListComp | ast.DictComp) -> ast.expr:
        return hook_call(node, "made", self._looping(node))

    _DictComp = _ListComp

    def _SetComp(self, node: ast.SetComp) -> ast.expr:
        return self._looping(node)

    def _looping(self, node: Any) -> ast.expr:
        new = changed(node, generators=self.each(node.generators))
        if isinstance(node, ast.DictComp):
            new.key, new.value = self._key(node.key), self.visit(node.value)
        else:
            new.elt = self._key(node.elt) if isinstance(node, ast.SetComp) else self.visit(node.elt)
        return new

    def _comprehension(self, node: ast.comprehension) -> ast.comprehension:
        stored = (part for part in ast.walk(node.target) if isinstance(part, ast.expr))
        if node.is_async or not all(isinstance(p, ast.Name | ast.Tuple | ast.List) for p in stored):
            raise Unreadable("it has a comprehension whose targets are not just names")
        tests = [*map(self._tested, node.ifs)]
        items = hook_call(node.iter, "iterated", self.visit(node.iter), pattern_of(node.target))
        return changed(node, iter=items, ifs=tests)

    def _unpacked(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.GeneratorExp):  # it is used up here
            return hook_call(node, "drained", self._looping(node))
        return hook_call(node, "unpacked", self.visit(node), ())

    # Nested scopes are made as they are written, since any code may get hold of them.

    def _GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
            raise Unreadable("it has a generator that assigns to a variable")
        first, *rest = node.generators
        start = changed(first, iter=hook_call(node, "lent", self.visit(first.iter)))
        names = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)})
        same_cells = ast.Lambda(no_parameters(), ast.Tuple([*map(loading, names)], ast.Load()))
        return hook_call(node, "generator", same_cells, changed(node, generators=[start, *rest]))

    def _Lambda(self, node: ast.Lambda) -> ast.expr:
        return hook_call(node, "closure", changed(node, args=self._with_defaults(node.args)))

    def _FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        decorators = [self.visit(decorator) for decorator in node.decorator_list]
        hooked = [
            hook_call(old, "decorator", new) for old, new in zip(node.decorator_list, decorators)
        ]
        innermost = hook_call(node, "closure").func
        return changed(
            node, args=self._with_defaults(node.args), decorator_list=[*hooked, innermost]
        )

    def _with_defaults(self, node: ast.arguments) -> ast.arguments:
        def escaping(defaults: Sequence[ast.expr | None]) -> list[ast.expr | None]:
            return [value and hook_call(value, "escaping", self.visit(value)) for value in defaults]

        return changed(
            node, defaults=escaping(node.defaults), kw_defaults=escaping(node.kw_defaults)
        )

    # Statements

    def _Expr(self, node: ast.Expr) -> ast.stmt:
        rewritten = changed(node, value=self.visit(node.value))
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(name), "resize")) if name in self._locals:
                return self._resizing(node, name, rewritten)
        return rewritten

    def _resizing(self, node: ast.Expr, name: str, rewritten: ast.stmt) -> ast.stmt:
        """Rewrite `name.resize(...)` so that one variable alone holds the array, as NumPy
        demands."""

        def real(value: ast.expr) -> ast.expr:
            if isinstance(value, ast.Starred):
                return changed(value, value=real(value.value))
            return hook_call(value, "lent_to_opaque", self.visit(value))

        call: Any = node.value
        keywords = [changed(keyword, value=real(keyword.value)) for keyword in call.keywords]
        direct = changed(call, args=[*map(real, call.args)], keywords=keywords)
        rebind = ast.Assign([ast.Name(name, ast.Store())], real(call.func.value))
        # Straight after a store, Python 3.14 would load the variable with a reference of its own.
        between = changed(node, value=hook_call(node, "dropped"))
        body: list[ast.stmt] = [placed(node, rebind), between, changed(node, value=direct)]
        return ast.If(hook_call(node, "is_an_array", call.func.value), body, [rewritten])

    def _Assign(self, node: ast.Assign) -> Iterator[ast.stmt]:
        first, *others = node.targets
        if others:
            kept = self._temporary(node.value)
            yield kept.assigned(self.visit(node.value))
            for target in node.targets:
                yield from self._assigned_from(target, kept)
            yield kept.forgotten()
        elif unpacks(first):
            yield from self._assigned(first, self._unpacked(node.value))
        elif isinstance(first, ast.Subscript) and chooses_text(node.value):
            value, parts = self._choice(node.value), self.each([first.value, first.slice])
            yield ast.Expr(making(hook_call(first, "set_choice", value, *parts)))
        else:
            yield from self._assigned(first, self.visit(node.value))

    def _AnnAssign(self, node: ast.AnnAssign) -> Iterator[ast.stmt]:
        if node.value:
            yield from self._assigned(node.target, self.visit(node.value))
        else:
            yield node if isinstance(node.target, ast.Name) else ast.Pass()

    def _assigned(self, target: ast.expr, value: ast.expr) -> Iterator[ast.stmt]:
        """Return the statements that assign a value, which is rewritten and ready to unpack."""
        if isinstance(target, ast.Name):
            yield ast.Assign([target], self._for_name(target.id, value, target))
        elif isinstance(target, ast.Attribute):
            owner, name = self.visit(target.value), self._mangled(target.attr)
            yield ast.Expr(making(hook_call(target, "set_attribute", value, owner, name)))
        elif isinstance(target, ast.Subscript):
            owner, index = self.each([target.value, target.slice])
            yield ast.Expr(making(hook_call(target, "set_item", value, owner, index)))
        else:
            names, after = self._through_names(target)
            yield ast.Assign([names], value)
            yield from after

    def _assigned_from(self, target: ast.expr, kept: Temporary) -> Iterator[ast.stmt]:
        value = hook_call(target, "unpacked", kept.value, ()) if unpacks(target) else kept.value
        return self._assigned(target, value)

    def _through_names(self, target: ast.expr) -> tuple[ast.expr, list[ast.stmt]]:
        """Return a flat target that runs no code, and the statements that then assign the rest."""
        after: list[ast.stmt] = []

        def plain(part: ast.expr) -> ast.expr:
            # Once one target waits, the later ones must too, as they are assigned in order.
            if isinstance(part, ast.Name) and part.id not in self._outer and not after:
                return part
            kept = self._temporary(part)
            if isinstance(part, ast.Starred):
                after.append(ast.Expr(hook_call(part, "made", kept.value)))
            inner = part.value if isinstance(part, ast.Starred) else part
            after.extend([*self._assigned_from(inner, kept), kept.forgotten()])
            return kept.target if inner is part else changed(part, value=kept.target)

        if isinstance(target, ast.Tuple | ast.List):
            flat: ast.expr = changed(target, elts=[*map(plain, target.elts)])
        else:
            flat = plain(target)
        return flat, [placed(target, statement) for statement in after]

    def _AugAssign(self, node: ast.AugAssign) -> Iterator[ast.stmt]:
        target, kept = node.target, dict[Temporary, ast.expr]()

        def keep(part: ast.expr) -> Temporary:
            kept[temporary := self._temporary(part)] = self.visit(part)
            return temporary

        if isinstance(target, ast.Attribute):
            target = changed(target, value=keep(target.value))
        elif isinstance(target, ast.Subscript):
            target = changed(target, value=keep(target.value), slice=keep(target.slice))
        operands = self.each([changed(target, ctx=ast.Load()), node.value])
        yield from itertools.starmap(Temporary.assigned, kept.items())
        yield from self._assigned(
            target, making(hook_call(node, "in_place", *operands, type(node.op).__name__))
        )
        yield from map(Temporary.forgotten, kept)

    def _Delete(self, node: ast.Delete) -> Iterator[ast.stmt]:
        for target in node.targets:
            if isinstance(target, ast.Attribute):
                owner, name = self.visit(target.value), self._mangled(target.attr)
                yield ast.Expr(making(hook_call(node, "delete_attribute", owner, name)))
            elif isinstance(target, ast.Subscript):
                owner, index = self.each([target.value, target.slice])
                yield ast.Expr(making(hook_call(node, "delete_item", owner, index)))
            elif isinstance(target, ast.Tuple | ast.List):
                yield from self._Delete(changed(node, targets=target.elts))
            else:
                yield ast.Delete([target])

    def _For(self, node: ast.For) -> Iterator[ast.stmt]:
        (names, after), kept = self._through_names(node.target), self._temporary(node.iter)
        pattern = () if unpacks(node.target) else None
        yield kept.assigned(hook_call(node.iter, "iterated", self.visit(node.iter), pattern))
        body, orelse = self._round(node.body, after), self.block(node.orelse)
        loop = changed(node, target=names, iter=kept.value, body=body, orelse=orelse)
        end = [ast.Expr(hook_call(node, "ending", kept.value)), kept.forgotten()]
        yield ast.Try([loop], [], [], end)

    def _With(self, node: ast.With) -> Iterator[ast.stmt]:
        """Add a second manager inside the function's own, to run just before that one's exit."""
        first, *others = node.items
        body = self.block([changed(node, items=others)] if others else node.body)
        kept, target = self._temporary(node), first.optional_vars
        if target:
            entered = self._temporary(target)
            after = *self._assigned_from(target, entered), entered.forgotten()
            target, body = entered.target, [*(placed(target, part) for part in after), *body]
        yield kept.assigned(hook_call(node, "entering", self.visit(first.context_expr)))
        items = (
            ast.withitem(kept.value, target),
            ast.withitem(hook_call(node, "leaving", kept.value)),
        )
        yield ast.Try([changed(node, items=[*items], body=body)], [], [], [kept.forgotten()])

    def _Match(self, node: ast.Match) -> ast.stmt:
        cases, is_simple = [], True
        for case in node.cases:
            for part in ast.walk(case.pattern):
                is_simple &= not isinstance(part, ast.MatchStar | ast.MatchMapping)
                is_simple &= getattr(part, "name", None) not in self._outer
            guard = case.guard and self._tested(case.guard)
            cases.append(changed(case, guard=guard, body=self.block(case.body)))
        subject = hook_call(node.subject, "subject", self.visit(node.subject), is_simple)
        return changed(node, subject=subject, cases=cases)

    def _Raise(self, node: ast.Raise) -> ast.stmt:
        return changed(node, exc=self._raised(node.exc), cause=self._raised(node.cause))

    def _Assert(self, node: ast.Assert) -> ast.stmt:
        return changed(node, test=self._tested(node.test), msg=self._raised(node.msg))

    def _raised(self, node: ast.expr | None) -> ast.expr | None:
        return node and hook_call(node, "lent_to_opaque", self.visit(node))

    def _Import(self, node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        yield ast.Expr(hook_call(node, "importing"))
        yield node

    _ImportFrom = _Import
