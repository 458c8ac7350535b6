"""Python 2's syntax as Python 3's, with each line staying where it is."""

import ast
import codecs
import functools
import io
from importlib.resources import files
from typing import TypeAlias

from fissix import pytree
from fissix.pgen2 import driver, grammar, parse, pgen, token, tokenize

Part: TypeAlias = pytree.Node | pytree.Leaf

# Names that are keywords now carry this until they are in the tree.
_ESCAPED = "__was_a_name__"
_NEW_KEYWORDS = ("async", "await", "nonlocal")


@functools.cache
def _grammar(has_print_statement: bool) -> grammar.Grammar:
    # fissix's own copy would be cached in the home folder, which may be read-only.
    if has_print_statement:
        rules = pgen.generate_grammar(str(files("fissix") / "Grammar.txt"))
        del rules.keywords["nonlocal"]
    else:
        rules = _grammar(True).copy()
        del rules.keywords["print"]
    return rules


def parse_python_2(text: str, encoding: str) -> ast.Module:
    """Return the tree of Python 3 that ``text`` amounts to, or raise ``SyntaxError``."""
    try:
        lines = io.StringIO(f"{text}\n").readlines()
        tokens = list(tokenize.generate_tokens(iter(lines).__next__))
        names = {value for kind, value, *_ in tokens if kind == token.NAME}
        futures = names if "__future__" in names else set()
        quoted = {
            line
            for kind, _, (first, _), (last, _), _ in tokens
            if kind == token.STRING
            for line in range(first, last)
        }
        spaced = [x if i in quoted else _without_tabs(x) for i, x in enumerate(lines)]
        rules = _grammar("print_function" not in futures)
        concrete = driver.Driver(rules, pytree.convert).parse_string("".join(spaced))
    except parse.ParseError as error:
        line, column = error.context[1]
        raise SyntaxError("invalid syntax", ("", line, column + 1, None)) from None
    except tokenize.TokenError as error:
        raise SyntaxError(error.args[0], ("", min(error.args[1][0], len(lines)), 1, None)) from None
    editor = _Editor(rules, encoding, "unicode_literals" in futures)
    for part in list(concrete.post_order()):
        editor.edit(part)
    modern = io.StringIO(str(concrete)).readlines()
    tree = _Finisher(editor.targets).visit(ast.parse("".join(modern)))
    moved = {i for i, pair in enumerate(zip(lines, modern, strict=False), 1) if len(set(pair)) > 1}
    for node in ast.walk(tree):
        # A traceback would put its marks under the wrong part of the original line.
        if getattr(node, "lineno", None) in moved:
            vars(node).update(col_offset=-1, end_col_offset=-1)
    return tree


def _without_tabs(line: str) -> str:
    code = line.lstrip(" \t\f")
    return line[: len(line) - len(code)].rpartition("\f")[2].expandtabs(8) + code


def _enclose(part: Part, before: str, after: str) -> None:
    leaves = list(part.leaves())
    leaves[0].value = before + leaves[0].value
    leaves[-1].value += after


def _commas(node: pytree.Node) -> list[pytree.Leaf]:
    return [x for x in node.children if x.type == token.COMMA]


class _Editor:
    """Changes the text of leaves.

    Attributes:
        targets: The source of each pattern that stood where only a name may stand now, by the name
            that took its place.
    """

    def __init__(self, rules: grammar.Grammar, encoding: str, is_unicode: bool) -> None:
        self.rules, self.encoding, self.is_unicode = rules, encoding, is_unicode
        self.targets: dict[str, str] = {}

    def edit(self, part: Part) -> None:
        name = self._kind(part)
        if method := getattr(self, f"_edit_{name.lower()}", None):
            method(part)

    def _kind(self, part: Part) -> str:
        return self.rules.number2symbol.get(part.type) or token.tok_name[part.type]

    def _edit_name(self, leaf: pytree.Leaf) -> None:
        is_alone = self._kind(leaf.parent) != "print_stmt"
        if leaf.value == "print" and leaf.value in self.rules.keywords and is_alone:
            leaf.value = "__old__.Printer().end()"
        elif leaf.value in _NEW_KEYWORDS:
            leaf.value += _ESCAPED
        elif leaf.value in ("True", "False"):
            whole = leaf.parent if self._kind(leaf.parent) == "testlist_star_expr" else leaf
            is_assigned = whole.next_sibling and whole.next_sibling.type == token.EQUAL
            if is_assigned or (leaf.prev_sibling and leaf.prev_sibling.type == token.DOT):
                leaf.value += _ESCAPED

    def _edit_number(self, leaf: pytree.Leaf) -> None:
        digits = leaf.value.rstrip("lL")
        leaf.value = f"0o{digits}" if digits.isdigit() and digits[0] == "0" != digits else digits

    def _edit_notequal(self, leaf: pytree.Leaf) -> None:
        leaf.value = "!="

    def _edit_string(self, leaf: pytree.Leaf) -> None:
        quoted = leaf.value.lstrip("bBfFrRuU")
        prefix = leaf.value.removesuffix(quoted).lower()
        beside = [x.value for x in leaf.parent.children if x.type == token.STRING]
        is_joined_to_text = self._kind(leaf.parent) == "atom" and any(
            x[0] not in "bB" for x in beside
        )
        is_plain = quoted.isascii() and "\\" not in quoted and prefix in ("", "r", "u")
        if is_plain or "f" in prefix:
            return
        quotes = 3 if quoted[:3] in ('"""', "'''") else 1
        body = quoted[quotes:-quotes]
        value: str | bytes
        try:
            if "u" in prefix or (self.is_unicode and "b" not in prefix):
                if "r" not in prefix:
                    return
                value = body.encode("raw_unicode_escape").decode("raw_unicode_escape")
            else:
                raw = body.encode(self.encoding.removesuffix("-sig"))
                value = raw if "r" in prefix else _unescaped(raw)
                if "b" not in prefix or is_joined_to_text:
                    value = value.decode("utf-8", "surrogateescape")
        except ValueError as error:
            raise SyntaxError(str(error), ("", leaf.lineno, leaf.column + 1, None)) from None
        leaf.value = repr(value) + f" \\\n{value[:0]!r}" * body.count("\n")

    def _edit_atom(self, node: pytree.Node) -> None:
        first, *others = node.children
        if first.type == token.BACKQUOTE:
            first.value, others[-1].value = " repr((", "))"
        elif first.type == token.DOT:
            for dot in others:
                dot.prefix = ""

    def _edit_print_stmt(self, node: pytree.Node) -> None:
        keyword, first, *_ = node.children
        last = node.children[-1]
        keyword.value = "__old__.Printer("
        if first.type == token.RIGHTSHIFT:
            first.value = ""
        else:
            keyword.value += ").item("
        for comma in _commas(node):
            comma.value = ")" if comma is last else ").item("
        if last.type != token.COMMA:
            _enclose(last, "", ").end()")

    def _edit_exec_stmt(self, node: pytree.Node) -> None:
        node.children[0].value = "__old__.execute("
        for keyword in node.children[2:3]:
            keyword.value = ","
        _enclose(node, "", ")")

    def _edit_raise_stmt(self, node: pytree.Node) -> None:
        if _commas(node):
            node.children[0].value += " __old__.exception("
            _enclose(node, "", ")")

    def _edit_except_clause(self, node: pytree.Node) -> None:
        for comma in _commas(node):
            comma.value = " as "
        for target in node.children[3:]:
            if target.type != token.NAME:
                self._stand_in_for(target)

    def _stand_in_for(self, target: Part) -> None:
        source = str(target).removeprefix(target.prefix)
        name = f"__unpacked_{len(self.targets)}__"
        self.targets[name] = source
        text = name + " \\\n" * source.count("\n")
        target.replace(pytree.Leaf(token.NAME, text, prefix=target.prefix))

    def _edit_tfpdef(self, node: pytree.Node) -> None:
        if self._kind(node.parent) not in ("tfpdef", "tfplist", "vfpdef", "vfplist"):
            self._stand_in_for(node)

    _edit_vfpdef = _edit_tfpdef

    def _edit_testlist_safe(self, node: pytree.Node) -> None:
        _enclose(node, "(", ")")

    _edit_old_lambdef = _edit_testlist_safe


def _unescaped(raw: bytes) -> bytes:
    return codecs.escape_decode(raw)[0]


class _Finisher(ast.NodeTransformer):
    """Puts into the tree what no text of Python 3 can say."""

    def __init__(self, targets: dict[str, str]) -> None:
        self.targets = targets

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field, value in ast.iter_fields(node):
            if isinstance(value, str) and not isinstance(node, ast.Constant):
                # A tree may hold any keyword but these, which have their old values anyway.
                if not (isinstance(node, ast.Name) and value.startswith(("True", "False"))):
                    setattr(node, field, value.replace(_ESCAPED, ""))
            elif isinstance(node, ast.Global):
                node.names = [name.replace(_ESCAPED, "") for name in node.names]
        return super().generic_visit(node)

    def _assignment(self, name: str, place: ast.AST, value: str = "{}") -> ast.Assign:
        (assignment,) = ast.parse(f"({self.targets[name]}) = {value.format(name)}").body
        assert isinstance(assignment, ast.Assign)
        for node in ast.walk(assignment):
            ast.copy_location(node, place)
        return assignment

    def _unpacking(self, arguments: ast.arguments) -> list[ast.Assign]:
        return [self._assignment(x.arg, x) for x in arguments.args if x.arg in self.targets]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        first = ast.get_docstring(node) is not None
        node.body[first:first] = self._unpacking(node.args)
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        loops = [
            ast.comprehension(x.targets[0], ast.List([x.value], ast.Load()), [], 0)
            for x in self._unpacking(node.args)
        ]
        if loops:
            results = ast.ListComp(node.body, loops)
            node.body = ast.Subscript(results, ast.Constant(0), ast.Load())
            ast.fix_missing_locations(node)
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.name in self.targets:
            assignment = self._assignment(node.name, node)
            if isinstance(assignment.targets[0], ast.Tuple | ast.List):
                assignment = self._assignment(node.name, node, "{}.args")
            node.body.insert(0, assignment)
        return self.generic_visit(node)
