"""Reads the public names of a header and their comments, using tree-sitter's grammar of C++.

A name is documented by the `///` lines directly above it, or by a `///<` comment after it. In a C header,
`/* */` counts too. One comment may cover a run of overloads, of operators or of macros, if no blank line
separates them. Any other name needs a comment of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

Kind = Literal["class", "enum", "function", "macro", "alias", "value"]

ATTRIBUTE_MACROS = (
    "CONVGUARD_COLD",
    "CONVGUARD_DETAIL_API",
    "CONVGUARD_DETAIL_OPAQUE",
)
# The grammar cannot parse attribute macros, or a conditional that holds half a block. Without its directives,
# every branch of a conditional is read.
HIDDEN = re.compile(
    rb"^[ \t]*#[ \t]*(?:if|elif|else|endif|error|pragma|include|undef)(?:.*\\\n)*.*"
    rb"|(?<!#define )\b(?:%b)\b" % "|".join(ATTRIBUTE_MACROS).encode(),
    re.MULTILINE,
)
# The grammar takes neither `{}` nor a pointer type as a parameter's default, so it is shown a name there.
UNPARSABLE_DEFAULT = re.compile(rb"(= )(\{\}(?=\s*[,)])|[\w: ]+\*+(?=\s*[,>]))")
BLANK_LINE = re.compile(rb"\n[ \t]*\n")
COMMENT_MARKS = re.compile(r"^[ \t]*(?:///<|///|//|/\*+|\*(?!/)) ?|[ \t]*\*/$", re.MULTILINE)
TYPES: dict[str, Kind] = {"class_specifier": "class", "struct_specifier": "class", "enum_specifier": "enum"}
WRAPPERS = ("template_declaration", "friend_declaration")
DECLARATIONS = ("declaration", "field_declaration", "function_definition", "type_definition")
NAMES = ("identifier", "field_identifier", "type_identifier", "operator_name", "destructor_name")


class UnreadableHeader(Exception):
    pass


@dataclass
class Entry:
    """One public name, or several that share a comment."""

    kind: Kind
    names: list[str]
    line: int
    declarations: list[str]
    comment: str = ""
    members: list[Entry] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    def covers(self, below: Entry) -> bool:
        if self.kind == below.kind == "macro":
            return True
        are_operators = self.name.startswith("operator") and below.name.startswith("operator")
        return (self.name == below.name or are_operators) and self.needs_comment == below.needs_comment

    def absorb(self, below: Entry) -> None:
        # Both branches of a conditional may declare the same thing.
        self.names = list(dict.fromkeys(self.names + below.names))
        self.declarations = list(dict.fromkeys(self.declarations + below.declarations))

    @property
    def needs_comment(self) -> bool:
        is_implicit = all(text.endswith(("= default", "= delete")) for text in self.declarations)
        return self.kind in ("class", "enum", "function", "macro") and not is_implicit


@dataclass
class Header:
    name: str  # as in an #include
    comment: str
    entries: list[Entry]


def read(include: Path, name: str) -> Header:
    reader = Reader(include / name)
    first = reader.root.children[0] if reader.root.children else None
    has_comment = first is not None and first.type == "comment" and first.start_byte == 0
    opening = BLANK_LINE.split(reader.source)[0].split(b"\n#")[0].decode() if has_comment else ""
    return Header(name, COMMENT_MARKS.sub("", opening).strip(), reader.entries(reader.root))


def walk(entries: list[Entry], scope: str = "") -> Iterator[tuple[str, Entry]]:
    """Every entry and its members, each with its qualified name."""
    for entry in entries:
        yield scope + entry.name, entry
        yield from walk(entry.members, f"{scope}{entry.name}::")


def descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from descendants(child)


def text_of(node: Node | None) -> str:
    return node.text.decode() if node is not None and node.text is not None else ""


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.source = path.read_bytes()
        # Hidden text becomes spaces, so that positions in the tree are also positions in the source.
        self.visible = HIDDEN.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), self.source)
        parsable = UNPARSABLE_DEFAULT.sub(lambda found: found[1] + b"x" * len(found[2]), self.visible)
        self.root = Parser(Language(tree_sitter_cpp.language())).parse(parsable).root_node

    def entries(self, block: Node, scope: str = "", is_public: bool = True) -> list[Entry]:
        """The public names directly inside a file, namespace, class or enum."""
        found: list[Entry] = []
        comment: list[str] = []  # the lines that wait for their declaration
        last: Entry | None = None  # the entry just above, with no blank line since
        is_trailing = False
        end = block.start_byte
        for node in block.named_children:
            if BLANK_LINE.search(self.source, max(end - 1, 0), node.start_byte):
                comment, last = [], None
            end = node.end_byte
            if node.type == "comment":
                raw = text_of(node)
                words = COMMENT_MARKS.sub("", raw)
                is_trailing = raw.startswith("///<") or (is_trailing and self.is_continuation(node))
                if is_trailing and last is not None:
                    last.comment = f"{last.comment}\n{words}".strip()
                elif not is_trailing and node.start_byte > 0 and self.is_documentation(raw):
                    comment.append(words)
                continue

            above, last, is_trailing = last, None, False
            words, comment = "\n".join(comment).strip(), []
            if node.type == "access_specifier":
                is_public = text_of(node) == "public"
            elif node.type in ("namespace_definition", "linkage_specification"):
                found += self.entries_inside(node, scope)
            elif (is_public or node.type == "friend_declaration") and (last := self.entry(node, scope)):
                last.comment = words
                if above is not None and not words and above.covers(last):
                    above.absorb(last)
                    last = above
                else:
                    found.append(last)
        return found

    def is_documentation(self, comment: str) -> bool:
        return comment.startswith(("///", "/*") if self.path.suffix == ".h" else "///")

    def is_continuation(self, comment: Node) -> bool:
        """Whether this line is indented like the `///<` comment on the line above."""
        above = comment.prev_sibling
        return above is not None and above.start_point.column == comment.start_point.column

    def entries_inside(self, node: Node, scope: str) -> list[Entry]:
        names = [name for name in text_of(node.child_by_field_name("name")).split("::") if name]
        body = node.child_by_field_name("body")
        if body is None or "detail" in names:
            return []
        scope += "".join(f"{name}::" for name in names if name != "convguard")
        return self.entries(body if body.type == "declaration_list" else node, scope)

    def entry(self, node: Node, scope: str) -> Entry | None:
        """What `node` declares, or None if that is nothing new and public."""
        inner = node
        while inner.type in WRAPPERS:
            inner = inner.named_children[-1]
        defined_type = inner.child_by_field_name("type") if inner.type in DECLARATIONS else inner
        body = defined_type.child_by_field_name("body") if defined_type is not None else None

        def make(kind: Kind, name: str, end: int) -> Entry:
            self.require_syntax(node, end)
            return Entry(kind, [name], node.start_point.row + 1, [self.declaration(node, end)])

        name = text_of(inner.child_by_field_name("name"))
        if inner.type in ("preproc_def", "preproc_function_def"):
            if name in ATTRIBUTE_MACROS or name.startswith("CONVGUARD_DETAIL_"):
                return None
            signature = f"#define {name}{text_of(inner.child_by_field_name('parameters'))}"
            return Entry("macro", [name], node.start_point.row + 1, [signature])
        if defined_type is not None and defined_type.type in TYPES and body is not None:
            name = text_of(defined_type.child_by_field_name("name")) or declared_name(inner)[0]
            if "::" in name:
                return None
            made = make(TYPES[defined_type.type], scope + name, body.start_byte)
            if inner.type == "type_definition":
                made.declarations[0] += f" {{ ... }} {name}"
            made.members = self.entries(body, is_public=defined_type.type != "class_specifier")
            return made
        if inner.type in ("enumerator", "alias_declaration"):
            return make("value" if inner.type == "enumerator" else "alias", scope + name, node.end_byte)
        if inner.type == "using_declaration":
            return make("alias", scope + text_of(inner).rstrip(";").split("::")[-1], node.end_byte)
        if inner.type in DECLARATIONS:
            name, is_function = declared_name(inner)
            if name:
                parts = ("field_initializer_list", "compound_statement", "try_statement")
                end = next((part.start_byte for part in inner.children if part.type in parts), node.end_byte)
                return make("function" if is_function else "value", scope + name, end)
        self.require_syntax(node, node.end_byte)
        return None

    def require_syntax(self, node: Node, end: int) -> None:
        """Refuses a declaration that the grammar did not understand, so that no name goes missing."""
        for part in descendants(node) if node.has_error else ():
            if (part.is_error or part.is_missing) and part.start_byte <= end:
                raise UnreadableHeader(f"{self.path}:{part.start_point.row + 1}: cannot parse this line")

    def declaration(self, node: Node, end: int) -> str:
        """The source from the start of `node` to `end`, on one line, without what users need not know."""
        text = self.visible[node.start_byte : end].decode()
        text = re.sub(r"/\*.*?\*/|//.*|\[\[nodiscard\]\]|\b(?:inline|friend)\b", "", text)
        text = re.sub(r",?\s*detail::\w+ \w+ =\s+CONVGUARD_DETAIL_\w+", "", text)  # a private parameter
        return re.sub(r"(?<=\() | (?=[,)])", "", " ".join(text.split())).rstrip("; ")


def declared_name(declaration: Node) -> tuple[str, bool]:
    """The name, and whether it is a function's. It is empty for a name that belongs to another scope."""
    node, is_function = declaration.child_by_field_name("declarator"), False
    while node is not None and node.type != "qualified_identifier":
        if node.type == "operator_cast":
            return text_of(node).split("(")[0], True
        if node.type in NAMES or node.type == "primitive_type":
            return text_of(node), is_function
        is_function = is_function or node.type == "function_declarator"
        node = node.child_by_field_name("declarator") or next(iter(node.named_children), None)
    return "", False
