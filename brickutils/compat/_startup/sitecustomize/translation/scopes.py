"""Python 2's rules for where a name lives, and for how a generator ends."""

import ast
from collections.abc import Iterator

from .arithmetic import helper, load, store

Scope = ast.Module | ast.FunctionDef | ast.ClassDef | ast.Lambda
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
# These had a scope of their own already.
_CLOSED = (ast.GeneratorExp, ast.SetComp, ast.DictComp)


def with_old_scopes(tree: ast.Module) -> None:
    for scope in [node for node in ast.walk(tree) if isinstance(node, Scope)]:
        if isinstance(scope, ast.Lambda):
            continue
        _keep_exceptions(scope)
        if isinstance(scope, ast.FunctionDef) and any(map(_is_bare_exec, own_nodes(scope))):
            _Executing(scope)
        _Globals(scope)
        if isinstance(scope, ast.ClassDef):
            _ClassComprehensions().generic_visit(scope)
        else:
            _leak(scope)
        if any(isinstance(x, ast.Yield) for x in own_nodes(scope)):
            _end_on_stop_iteration(scope)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield what lies in ``scope``, but not inside the scopes within it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*_SCOPES, *_CLOSED)):
            yield from own_nodes(child)


def after_preamble(scope: ast.Module | ast.FunctionDef | ast.ClassDef) -> int:
    """Return the first place for a new statement: after the docstring and future imports."""
    futures = (x for x in scope.body if isinstance(x, ast.ImportFrom) and x.module == "__future__")
    return (ast.get_docstring(scope) is not None) + len(list(futures))


def _keep_exceptions(scope: ast.AST) -> None:
    for node in list(own_nodes(scope)):
        if isinstance(node, ast.ExceptHandler) and node.name:
            # Python 3 deletes the name that it binds, and handlers may be nested.
            caught = f"__caught_{node.lineno}__"
            node.body.insert(0, ast.Assign([store(node.name)], load(caught)))
            node.name = caught


class _InOneScope(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        return node if isinstance(node, _SCOPES) else super().visit(node)


class _Globals(_InOneScope):
    """Moves the declarations to the top, as they could follow a use."""

    def __init__(self, scope: ast.Module | ast.FunctionDef | ast.ClassDef) -> None:
        self.names: list[str] = []
        self.generic_visit(scope)
        if self.names:
            scope.body.insert(after_preamble(scope), ast.Global(self.names))

    def visit_Global(self, node: ast.Global) -> ast.AST:
        self.names += node.names
        return ast.Pass()


def _is_bare_exec(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("__old__"), "execute"), [_])):
            return True
    return False


class _Executing(_InOneScope):
    """Lets an ``exec`` without ``in`` change a function's variables, and give it new ones."""

    def __init__(self, scope: ast.FunctionDef) -> None:
        nodes = list(own_nodes(scope))
        self.own = {x.arg for x in nodes if isinstance(x, ast.arg)}
        self.own |= {x.id for x in nodes if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}
        scope.body = [y for x in scope.body for y in _listed(self.visit(x))]
        scope.body.insert(after_preamble(scope), _placed("__names__ = {}", scope)[0])

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if not _is_bare_exec(node):
            return node
        assert isinstance(node.value, ast.Call)
        node.value.args += [ast.Constant(None), load("__names__")]
        back = [f"if {x!r} in __names__: {x} = __names__[{x!r}]" for x in sorted(self.own)]
        return [*_placed("__names__.update(locals())", node), node, *_placed("\n".join(back), node)]

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.own or node.id == "__old__" or type(node.ctx) is not ast.Load:
            return node
        name, names = ast.Constant(node.id), load("__names__")
        is_given = ast.Compare(name, [ast.In()], [names])
        return ast.copy_location(
            ast.IfExp(is_given, ast.Subscript(names, name, ast.Load()), node), node
        )


def _listed(result: ast.AST | list[ast.stmt]) -> list[ast.stmt]:
    return result if isinstance(result, list) else [result]  # type: ignore[list-item]


def _placed(text: str, place: ast.AST) -> list[ast.stmt]:
    for node in ast.walk(tree := ast.parse(text)):
        ast.copy_location(node, place)
    return tree.body


def _end_on_stop_iteration(scope: ast.Module | ast.FunctionDef | ast.ClassDef) -> None:
    first = next(
        i
        for i, x in enumerate(scope.body)
        if i >= after_preamble(scope) and type(x) is not ast.Global
    )
    handler = ast.ExceptHandler(helper("StopIteration"), None, [ast.Return(None)])
    scope.body[first:] = [ast.Try(scope.body[first:], [handler], [], [])]


def _stored(target: ast.AST) -> list[ast.Name]:
    return [x for x in ast.walk(target) if isinstance(x, ast.Name) and type(x.ctx) is ast.Store]


def _free_names(node: ast.AST, bound: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield each name that is read elsewhere than in a comprehension that binds it."""
    if isinstance(node, ast.Name) and node.id not in bound and type(node.ctx) is not ast.Store:
        yield node.id
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id
    elif isinstance(node, ast.Global):
        yield from node.names
    elif isinstance(node, (ast.ListComp, *_CLOSED)):
        yield from _free_names(node.generators[0].iter, bound)
        bound |= {x.id for loop in node.generators for x in _stored(loop.target)}
    for child in ast.iter_child_nodes(node):
        is_first_loop = (
            isinstance(child, ast.comprehension) and child is vars(node)["generators"][0]
        )
        for part in [child.target, *child.ifs] if is_first_loop else [child]:  # type: ignore[attr-defined]
            yield from _free_names(part, bound)


def _leak(scope: ast.Module | ast.FunctionDef) -> None:
    """Have each list comprehension assign the variables that the scope reads elsewhere."""
    nodes = [x for statement in scope.body for x in own_nodes(ast.Module([statement], []))]
    loops = [loop for x in nodes if isinstance(x, ast.ListComp) for loop in x.generators]
    # Python refuses an assignment in what a comprehension runs over.
    barred = {x for loop in loops for x in ast.walk(loop.iter)}
    read = set(_free_names(scope))
    for loop in (x for x in loops if x not in barred):
        assignments: list[ast.expr] = []
        for name in (x for x in _stored(loop.target) if x.id in read):
            assignments.append(ast.NamedExpr(store(name.id), load(f"__item_{name.id}__")))
            name.id = f"__item_{name.id}__"
        if assignments:
            loop.ifs.insert(0, ast.List(assignments, ast.Load()))


class _ClassComprehensions(ast.NodeTransformer):
    """Lets a list comprehension see the names of the class that it stands in."""

    def __init__(self) -> None:
        self.defined: set[str] = set()

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            self.defined.add(node.name)
        elif isinstance(node, ast.Name) and type(node.ctx) is ast.Store:
            self.defined.add(node.id)
        elif isinstance(node, ast.Assign):
            node.value = self.visit(node.value)  # type: ignore[assignment]
            self.defined.update(x.id for target in node.targets for x in _stored(target))
        elif isinstance(node, ast.ListComp):
            names = sorted(self.defined.intersection(_free_names(node)))
            arguments = ast.arguments([], list(map(ast.arg, names)), None, [], [], None, [])
            return ast.copy_location(
                ast.Call(ast.Lambda(arguments, node), [*map(load, names)], []), node
            )
        elif not isinstance(node, (ast.Lambda, *_CLOSED)):
            self.generic_visit(node)
        return node
