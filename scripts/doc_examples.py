"""Turns the ```cpp blocks of Markdown pages into a few translation units.

- A block with `int main(` is a whole program. It does not see the prelude.
- A block opened with ```cpp file-scope holds declarations and functions. It sees the prelude.
- A block opened with ```cpp from=PATH is an excerpt of that file, which the tests build and run. It is not
  compiled again, but must match consecutive lines of the file, apart from indentation.
- Any other block is statements. They are wrapped in a function that sees the prelude.

Each block gets a namespace of its own, with its includes moved above it. A block that has a #define shares
its translation unit with no other, since the macro may change what its includes mean.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(
    r"^[ \t]*```(?:cpp|c\+\+)(?P<info>[ \t][^\n]*)?\n(?P<code>.*?)^[ \t]*```", re.MULTILINE | re.DOTALL
)
SOURCE = re.compile(r"\bfrom=(\S+)")
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define)\b.*$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    code: str
    info: str  # what follows ```cpp on the opening line

    @property
    def file_scope(self) -> bool:
        return "file-scope" in self.info

    @property
    def source(self) -> Path | None:
        """The file that this block is an excerpt of, if any."""
        named = SOURCE.search(self.info)
        return Path(named[1]) if named else None

    @property
    def is_program(self) -> bool:
        return "int main(" in self.code

    def directives(self) -> str:
        lines = enumerate(self.code.splitlines(), self.line)
        return "".join(f'#line {n} "{self.page}"\n{text}\n' for n, text in lines if DIRECTIVE.match(text))

    def definition(self, name: str) -> str:
        body = f'\n#line {self.line} "{self.page}"\n{DIRECTIVE.sub("", self.code)}'
        if not (self.is_program or self.file_scope):
            body = f"auto example() {{{body}}}"
        return f"namespace {name} {{{body}}}\n"


def read(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(page, text.count("\n", 0, m.start("code")) + 1, m["code"], m["info"] or "")
        for m in FENCE.finditer(text)
    ]


def without_indentation(code: str) -> str:
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def stale_excerpts(blocks: list[Block]) -> list[str]:
    return [
        f"{block.page}:{block.line}: this code is not in {block.source}; copy it from there again"
        for block in blocks
        if block.source is not None
        and without_indentation(block.code) not in without_indentation(block.source.read_text("utf-8"))
    ]


def translation_units(blocks: list[Block], prelude: Path) -> list[str]:
    groups: dict[object, list[Block]] = {}
    for block in blocks:
        if block.source is not None:
            continue
        # Programs share a unit only if their includes agree, so that a missing one shows.
        key = frozenset(DIRECTIVE.findall(block.code)) if block.is_program else "fragments"
        groups.setdefault(block if "#define" in block.code else key, []).append(block)
    return [
        "".join(block.directives() for block in group)
        + ("" if group[0].is_program else f'#include "{prelude}"\n')
        + "".join(block.definition(f"block_{i}") for i, block in enumerate(group))
        for group in groups.values()
    ]
