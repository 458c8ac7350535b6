"""Whether a script does with a cross-entropy only what makes its two meanings agree."""

import ast
from pathlib import Path
from types import FrameType

from brickutils.compat._vintages.reading import tree_of

_METHOD = "categorical_cross_entropy"


def is_only_averaged(frame: FrameType) -> bool:
    """Whether the result of the call that ``frame`` is making has only its mean taken."""
    if not (tree := tree_of(Path(frame.f_code.co_filename))):
        return False
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    calls = [
        x
        for x in parents
        if isinstance(x, ast.Call)
        and getattr(x.func, "attr", None) == _METHOD
        and x.lineno <= frame.f_lineno <= (x.end_lineno or x.lineno)
    ]
    return bool(calls) and all(_ends_in_mean(x, parents) for x in calls)


def _ends_in_mean(value: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    match parents[value]:
        case ast.Attribute(attr="mean") as method:
            return isinstance(call := parents[method], ast.Call) and not call.args + call.keywords
        case ast.Call(func=ast.Attribute(attr="mean"), args=[_], keywords=[]):
            return True
        case ast.Attribute(attr="name"):
            return True
        case ast.Assign(targets=[ast.Name(id=name)]) as assignment:
            uses = _later_uses(name, assignment, parents[assignment])
            return bool(uses) and all(_ends_in_mean(x, parents) for x in uses)
    return False


def _later_uses(name: str, assignment: ast.Assign, block: ast.AST) -> list[ast.Name]:
    """Return the uses of the value that ``name`` is given, or none if it may have others."""
    body = getattr(block, "body", [])
    if assignment not in body:
        return []
    uses: list[ast.Name] = []
    for statement in body[body.index(assignment) + 1 :]:
        found = [x for x in ast.walk(statement) if isinstance(x, ast.Name) and x.id == name]
        if isinstance(statement, ast.Assign) and statement.targets[0] in found:
            return uses + [x for x in found if x not in statement.targets]
        uses += found
    return uses if isinstance(block, ast.FunctionDef | ast.Module) else []
