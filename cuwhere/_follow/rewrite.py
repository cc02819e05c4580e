"""Rewrites a function so that whatever can run code or touch an array goes through `hooks`.

Control flow stays Python's. Most hooks return the call to make, and the rewritten line makes it:
`f(x)` becomes `hooks.call(f, x)()`. So the callee's caller is the user's own frame, as tracebacks,
`stacklevel` and `super()` need. Syntax that has no method here makes the function unread.

The tree is shared with later calls, so every method builds new nodes.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

from .source import Function, Source, Unreadable

N = TypeVar("N", bound=ast.AST)
Pattern = tuple["Pattern | None", ...]  # of a target that unpacks; None for each plain target

HOOKS, SUBJECT = "\0hooks", "\0subject"  # constants that objects replace once it is compiled
READS_ITS_FRAME = {"locals", "vars", "dir", "eval", "exec", "breakpoint"}
# These use up a generator at once, so it can be followed, and never outlives its line.
CONSUMERS = {"sum", "any", "all", "min", "max", "tuple", "list", "dict"}
# Python runs no code for these themselves.
HARMLESS = (ast.Expr, ast.Return, ast.Try, ast.TryStar, ast.ExceptHandler, ast.Pass, ast.Break)
HARMLESS += (ast.Continue, ast.Global, ast.Nonlocal, ast.Constant, ast.Slice, ast.JoinedStr)  # type: ignore[assignment]


def rewritten(source: Source, hooks: object, subject: object) -> CodeType:
    """Its code calls `hooks.entered()` first, and `hooks.left(that, subject)` last."""
    try:
        function = _Rewriter(source).function(source.function)
        code = source.compiled(ast.fix_missing_locations(function))
    except (SyntaxError, RecursionError) as error:
        raise Unreadable(f"it cannot be rewritten: {error}") from None
    return _with_constants(code, {HOOKS: hooks, SUBJECT: subject})


def _with_constants(code: CodeType, objects: dict[str, object]) -> CodeType:
    def replaced(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _with_constants(constant, objects)
        return objects.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


def _at(place: ast.AST, node: N) -> N:
    """Its parts that have no position take this one in the end."""
    return ast.copy_location(node, place)


def _hook(place: ast.AST, name: str, *arguments: object) -> ast.Call:
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]  # type: ignore[arg-type]
    method = _at(place, ast.Attribute(ast.Constant(HOOKS), name, ast.Load()))
    # Python gives a method call the line where its name ends.
    method.end_lineno, method.end_col_offset = method.lineno, method.col_offset
    return _at(place, ast.Call(method, nodes, []))


def _made(prepared: ast.Call) -> ast.Call:
    """The call that a hook has prepared."""
    return _at(prepared, ast.Call(prepared, [], []))


def _changed(node: N, **fields: object) -> N:
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def _no_parameters() -> ast.arguments:
    return ast.arguments([], [], None, [], [], None, [])


def _line_of_name(node: ast.expr, named: ast.expr) -> ast.expr:
    """Python gives an attribute that is on a later line, and a call of it, that line."""
    if not isinstance(named, ast.Attribute) or named.end_lineno == node.lineno:
        return node
    start = max((named.end_col_offset or 0) - len(named.attr), 0)
    return _changed(node, lineno=named.end_lineno, col_offset=start)


def _pattern(target: ast.expr) -> Pattern | None:
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    parts = tuple(map(_pattern, target.elts))
    if all(part is None for part in parts):
        return ()
    if any(isinstance(part, ast.Starred) for part in target.elts):
        raise Unreadable("it has a starred target beside a nested one")
    return parts


class _Rewriter:
    def __init__(self, source: Source) -> None:
        self._owner = (source.owner or "").lstrip("_")
        self._outer: set[str] = set()  # names that it assigns, but are not its own
        self._free = source.code.co_freevars
        self._numbers = itertools.count()

    def function(self, node: Function) -> ast.FunctionDef:
        if isinstance(node, ast.Lambda):
            body: list[ast.stmt] = [_at(node.body, ast.Return(node.body))]
            node = _at(node, ast.FunctionDef("", node.args, body, [], None))  # type: ignore[call-overload]
        assert isinstance(node, ast.FunctionDef)
        for part in ast.walk(node):
            if isinstance(part, ast.Global | ast.Nonlocal):
                self._outer.update(part.names)
        mark, keywords, first = self._temporary(), node.args.kwarg, node.body[0]
        start: list[ast.stmt] = [ast.Assign([_store(mark)], _hook(first, "entered"))]
        if self._free:  # one that only an annotation names must still take its cell
            start.insert(0, ast.Nonlocal([*self._free]))
        if keywords:
            start.append(ast.Expr(_hook(first, "made", _load(keywords.arg))))
        end = ast.Expr(_hook(first, "left", _load(mark), SUBJECT))
        guarded = ast.Try(self.block(node.body), [], [], [end])
        return _changed(node, body=[_at(first, statement) for statement in (*start, guarded)])

    def _temporary(self) -> str:
        return f"_cuwhere_{next(self._numbers)}"

    def _mangled(self, name: str) -> str:
        is_private = self._owner and name.startswith("__") and not name.endswith("__")
        return f"_{self._owner}{name}" if is_private else name

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return self.block(node) if node and isinstance(node[0], ast.stmt) else self.each(node)
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, HARMLESS):
            return _changed(
                node, **{name: self.visit(part) for name, part in ast.iter_fields(node)}
            )
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            raise Unreadable(f"it has a {type(node).__name__} at line {node.lineno}")  # type: ignore[attr-defined]
        return method(node)

    def each(self, nodes: Iterable[ast.AST | None]) -> list[Any]:
        return [*map(self.visit, nodes)]

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            new = self.visit(statement)
            for part in [new] if isinstance(new, ast.stmt) else new:
                block.append(part if hasattr(part, "lineno") else _at(statement, part))
        return block

    # Expressions

    def _Name(self, node: ast.Name) -> ast.expr:
        return node

    def _Call(self, node: ast.Call) -> ast.expr:
        function, place = node.func, _line_of_name(node, node.func)
        name = function.id if isinstance(function, ast.Name) else None
        if name in READS_ITS_FRAME and not (name in ("vars", "dir") and node.args):
            raise Unreadable(f"it calls {name}")
        call = _hook(place, "call", self.visit(function), *self.each(node.args))
        call.keywords = self.each(node.keywords)
        generator = node.args[0] if len(node.args) == 1 and not node.keywords else None
        if name in CONSUMERS and isinstance(generator, ast.GeneratorExp):
            consume = _hook(place, "consume", function, self._looping(generator))
            is_builtin = _hook(place, "is_consumer", function)
            return _at(place, ast.IfExp(is_builtin, _made(consume), _made(call)))
        return _made(call)

    def _keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        return _changed(node, value=value if node.arg else _hook(node, "mapping", value))

    def _Starred(self, node: ast.Starred) -> ast.expr:
        return _changed(node, value=self._unpacked(node.value, ()))

    def _Attribute(self, node: ast.Attribute) -> ast.expr:
        place = _line_of_name(node, node)
        return _made(
            _hook(place, "get_attribute", self.visit(node.value), self._mangled(node.attr))
        )

    def _Subscript(self, node: ast.Subscript) -> ast.expr:
        return _made(_hook(node, "get_item", self.visit(node.value), self.visit(node.slice)))

    def _BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = self.each([node.left, node.right])
        return _made(_hook(node, "binary", *operands, type(node.op).__name__))

    def _UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return _changed(node, operand=self._tested(node.operand))
        return _made(_hook(node, "unary", self.visit(node.operand), type(node.op).__name__))

    def _Compare(self, node: ast.Compare) -> ast.expr:
        left, links = self.visit(node.left), []
        for op, operand in zip(node.ops[:-1], node.comparators):
            kept = self._temporary()
            right = ast.NamedExpr(_store(kept), self.visit(operand))
            links.append(_hook(node, "tested", self._link(node, left, op, right)))
            left = _load(kept)
        last = self._link(node, left, node.ops[-1], self.visit(node.comparators[-1]))
        return _at(node, ast.BoolOp(ast.And(), [*links, last])) if links else last

    def _link(self, place: ast.AST, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        test: ast.expr
        if isinstance(op, ast.Is | ast.IsNot):
            if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
                return _at(place, ast.Compare(left, [op], [right]))
            test = _hook(place, "same", left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            test = _made(_hook(place, "contains", left, right))
        else:
            return _made(_hook(place, "binary", left, right, type(op).__name__))
        is_negated = isinstance(op, ast.IsNot | ast.NotIn)
        return _at(place, ast.UnaryOp(ast.Not(), test)) if is_negated else test

    def _BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *first, last = node.values
        return _changed(node, values=[*map(self._tested, first), self.visit(last)])

    def _IfExp(self, node: ast.IfExp | ast.If | ast.While) -> ast.AST:
        body, orelse = self.visit(node.body), self.visit(node.orelse)
        return _changed(node, test=self._tested(node.test), body=body, orelse=orelse)

    _If = _While = _IfExp

    def _tested(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):  # or Python would test the deciding operand twice
            return _changed(node, values=[*map(self._tested, node.values)])
        new = self.visit(node)
        is_bool = isinstance(new, ast.Compare | ast.UnaryOp | ast.Constant)
        return new if is_bool else _hook(node, "tested", new)

    def _NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return _changed(node, value=self._for_name(node.target.id, self.visit(node.value), node))

    def _for_name(self, name: str, value: ast.expr, place: ast.AST) -> ast.expr:
        return _hook(place, "published", value) if name in self._outer else value

    def _FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        value = _hook(node, "shown", self.visit(node.value))
        return _changed(node, value=value, format_spec=self.visit(node.format_spec))

    def _Tuple(self, node: ast.Tuple) -> ast.expr:
        return _changed(node, elts=self.each(node.elts))

    def _List(self, node: ast.List) -> ast.expr:
        return _hook(node, "made", _changed(node, elts=self.each(node.elts)))

    def _Set(self, node: ast.Set) -> ast.expr:
        return _changed(node, elts=[*map(self._key, node.elts)])

    def _Dict(self, node: ast.Dict) -> ast.expr:
        keys = [key and self._key(key) for key in node.keys]
        values = [
            value if key else _hook(node, "mapping", value)
            for key, value in zip(keys, self.each(node.values))
        ]
        return _hook(node, "made", _changed(node, keys=keys, values=values))

    def _key(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            return _changed(node, value=_hook(node, "shown", self.visit(node.value)))
        return node if isinstance(node, ast.Constant) else _hook(node, "key", self.visit(node))

    # Loops within expressions

    def _ListComp(self, node: ast.ListComp | ast.DictComp) -> ast.expr:
        return _hook(node, "made", self._looping(node))

    _DictComp = _ListComp

    def _SetComp(self, node: ast.SetComp) -> ast.expr:
        return self._looping(node)

    def _looping(self, node: Any) -> ast.expr:
        new = _changed(node, generators=self.each(node.generators))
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
        return _changed(node, iter=self._iterated(node.iter, node.target), ifs=tests)

    def _iterated(self, node: ast.expr, target: ast.expr) -> ast.expr:
        return _hook(node, "iterated", self.visit(node), _pattern(target))

    def _unpacked(self, node: ast.expr, pattern: Pattern) -> ast.expr:
        if isinstance(node, ast.GeneratorExp):  # it is used up here
            return _hook(node, "unpacked", _hook(node, "drained", self._looping(node)), pattern)
        return _hook(node, "unpacked", self.visit(node), pattern)

    # Nested scopes are made as they are written, since any code may get hold of them.

    def _GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
            raise Unreadable("it has a generator that assigns to a variable")
        first, *rest = node.generators
        start = _changed(first, iter=_hook(node, "lent", self.visit(first.iter)))
        names = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)})
        same_cells = ast.Lambda(_no_parameters(), ast.Tuple([*map(_load, names)], ast.Load()))
        return _hook(node, "generator", same_cells, _changed(node, generators=[start, *rest]))

    def _Lambda(self, node: ast.Lambda) -> ast.expr:
        return _hook(node, "closure", _changed(node, args=self._with_defaults(node.args)))

    def _FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        decorators = [self.visit(decorator) for decorator in node.decorator_list]
        hooked = [_hook(old, "decorator", new) for old, new in zip(node.decorator_list, decorators)]
        innermost = _hook(node, "closure").func
        return _changed(
            node, args=self._with_defaults(node.args), decorator_list=[*hooked, innermost]
        )

    def _with_defaults(self, node: ast.arguments) -> ast.arguments:
        def published(defaults: Sequence[ast.expr | None]) -> list[ast.expr | None]:
            return [value and _hook(value, "published", self.visit(value)) for value in defaults]

        return _changed(
            node, defaults=published(node.defaults), kw_defaults=published(node.kw_defaults)
        )

    # Statements

    def _Assign(self, node: ast.Assign) -> Iterator[ast.stmt]:
        first, *others = node.targets
        pattern = _pattern(first)
        if others:
            kept = self._temporary()
            whole = _at(node.value, _load(kept))
            yield ast.Assign([_store(kept)], self.visit(node.value))
            for target in node.targets:
                yield from self._Assign(_changed(node, targets=[target], value=whole))
            yield self._forget(kept)
        elif pattern is None:
            yield from self._assigned(first, self.visit(node.value))
        else:
            yield from self._assigned(first, self._unpacked(node.value, pattern))

    def _AnnAssign(self, node: ast.AnnAssign) -> Iterator[ast.stmt]:
        if node.value:
            yield from self._assigned(node.target, self.visit(node.value))
        else:
            yield node if isinstance(node.target, ast.Name) else ast.Pass()

    def _assigned(self, target: ast.expr, value: ast.expr) -> Iterator[ast.stmt]:
        """`value` is rewritten, and ready to be unpacked."""
        if isinstance(target, ast.Name):
            yield ast.Assign([target], self._for_name(target.id, value, target))
        elif isinstance(target, ast.Attribute):
            owner, name = self.visit(target.value), self._mangled(target.attr)
            yield ast.Expr(_made(_hook(target, "set_attribute", value, owner, name)))
        elif isinstance(target, ast.Subscript):
            owner, index = self.each([target.value, target.slice])
            yield ast.Expr(_made(_hook(target, "set_item", value, owner, index)))
        else:
            names, after = self._through_names(target)
            yield ast.Assign([names], value)
            yield from after

    def _through_names(self, target: ast.expr) -> tuple[ast.expr, list[ast.stmt]]:
        """A target of local names alone, and the statements that then complete the assignment."""
        after: list[ast.stmt] = []

        def named(part: ast.expr) -> ast.expr:
            if isinstance(part, ast.Tuple | ast.List):
                return _changed(part, elts=[*map(named, part.elts)])
            if isinstance(part, ast.Starred):
                at, inner = len(after), named(part.value)
                if not isinstance(inner, ast.Name):
                    raise Unreadable("it unpacks a starred target")
                after.insert(at, ast.Expr(_hook(part, "made", _load(inner.id))))
                return _changed(part, value=inner)
            # Once one target waits, the later ones must too, as they are assigned in order.
            if isinstance(part, ast.Name) and part.id not in self._outer and not after:
                return part
            kept = self._temporary()
            after.extend([*self._assigned(part, _load(kept)), self._forget(kept)])
            return _at(part, _store(kept))

        return named(target), [_at(target, statement) for statement in after]

    def _forget(self, *names: str) -> ast.stmt:
        """A value that a variable keeps alive is computed for nothing."""
        return ast.Delete([ast.Name(name, ast.Del()) for name in names])

    def _AugAssign(self, node: ast.AugAssign) -> Iterator[ast.stmt]:
        target, kept = node.target, []

        def keep(part: ast.expr) -> ast.expr:
            kept.append(ast.Assign([_store(name := self._temporary())], self.visit(part)))
            return _at(part, _load(name))

        if isinstance(target, ast.Attribute):
            target = _changed(target, value=keep(target.value))
        elif isinstance(target, ast.Subscript):
            target = _changed(target, value=keep(target.value), slice=keep(target.slice))
        operands = self.each([_changed(target, ctx=ast.Load()), node.value])
        yield from kept
        yield from self._assigned(
            target, _made(_hook(node, "in_place", *operands, type(node.op).__name__))
        )
        if kept:
            yield self._forget(*(statement.targets[0].id for statement in kept))  # type: ignore[attr-defined]

    def _Delete(self, node: ast.Delete) -> Iterator[ast.stmt]:
        for target in node.targets:
            if isinstance(target, ast.Attribute):
                owner, name = self.visit(target.value), self._mangled(target.attr)
                yield ast.Expr(_made(_hook(node, "delete_attribute", owner, name)))
            elif isinstance(target, ast.Subscript):
                owner, index = self.each([target.value, target.slice])
                yield ast.Expr(_made(_hook(node, "delete_item", owner, index)))
            elif isinstance(target, ast.Tuple | ast.List):
                yield from self._Delete(_changed(node, targets=target.elts))
            else:
                yield ast.Delete([target])

    def _For(self, node: ast.For) -> Iterator[ast.stmt]:
        (names, after), kept = self._through_names(node.target), self._temporary()
        yield ast.Assign([_store(kept)], self._iterated(node.iter, node.target))
        items, body = _at(node.iter, _load(kept)), [*after, *self.block(node.body)]
        loop = _changed(node, target=names, iter=items, body=body, orelse=self.block(node.orelse))
        end = [ast.Expr(_hook(node, "dropping", _load(kept))), self._forget(kept)]
        yield ast.Try([loop], [], [], end)

    def _With(self, node: ast.With) -> Iterator[ast.stmt]:
        """A second manager, inside the function's own, runs just before that one's exit."""
        first, *others = node.items
        body = self.block([_changed(node, items=others)] if others else node.body)
        kept, target = self._temporary(), first.optional_vars
        if target and _pattern(target) is not None:
            whole = self._temporary()
            unpack = _at(target, ast.Assign([target], _at(target, _load(whole))))
            target, body = _store(whole), [*self.block([unpack]), *body]
        elif target:
            target, after = self._through_names(target)
            body = [*after, *body]
        yield ast.Assign([_store(kept)], _hook(node, "entering", self.visit(first.context_expr)))
        items = ast.withitem(_load(kept), target), ast.withitem(_hook(node, "leaving", _load(kept)))
        yield _changed(node, items=[*items], body=body)

    def _Match(self, node: ast.Match) -> ast.stmt:
        cases, is_simple = [], True
        for case in node.cases:
            for part in ast.walk(case.pattern):
                is_simple &= not isinstance(part, ast.MatchStar | ast.MatchMapping)
                is_simple &= getattr(part, "name", None) not in self._outer
            guard = case.guard and self._tested(case.guard)
            cases.append(_changed(case, guard=guard, body=self.block(case.body)))
        subject = _hook(node.subject, "subject", self.visit(node.subject), is_simple)
        return _changed(node, subject=subject, cases=cases)

    def _Raise(self, node: ast.Raise) -> ast.stmt:
        return _changed(node, exc=self._raised(node.exc), cause=self._raised(node.cause))

    def _Assert(self, node: ast.Assert) -> ast.stmt:
        return _changed(node, test=self._tested(node.test), msg=self._raised(node.msg))

    def _raised(self, node: ast.expr | None) -> ast.expr | None:
        return node and _hook(node, "lent_to_unread", self.visit(node))

    def _Import(self, node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        yield ast.Expr(_hook(node, "importing"))
        yield node

    _ImportFrom = _Import
