"""Finds the relative links of Markdown pages that lead to no file, or to no heading in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

FENCE = re.compile(r"^[ \t]*```.*?^[ \t]*```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#{1,6} +(.*?) *$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)\)")


def without_fences(page: Path) -> str:
    """The page with its blocks of code blanked, so that each line keeps its number."""
    return FENCE.sub(lambda block: "\n" * block[0].count("\n"), page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings. It numbers those that repeat."""
    names = Counter(
        re.sub(r"[^\w -]", "", LINK.sub("", heading).lower()).replace(" ", "-")
        for heading in HEADING.findall(without_fences(page))
    )
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    for number, line in enumerate(without_fences(page).splitlines(), 1):
        for link in LINK.findall(CODE_SPAN.sub("", line)):
            url = urlsplit(link)
            if url.scheme or url.netloc:
                continue
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists():
                yield f"{page}:{number}: the link to {link} leads to no file"
            elif url.fragment and target.suffix == ".md" and unquote(url.fragment) not in anchors(target):
                yield f"{page}:{number}: the link to {link} leads to no heading"
