"""Renumbers the registers of PTX, so that like code has like text and a wheel can compress it.

clang gives each value a new number. Most values live within one basic block, and those can start afresh in
each. ptxas allocates the card's registers by itself, so this changes nothing that runs.
"""

from __future__ import annotations

import re
from collections import Counter

REGISTER = re.compile(r"%(p|rs|rd|r|fd|f)\d+\b")
DECLARATION = re.compile(r"%(p|rs|rd|r|fd|f)<\d+>")
END_OF_BLOCK = re.compile(r"(bra(?:\.uni)? \w+;|\bLBB\w+:)")
# An instruction that is not predicated and not a store, with its destination and its other operands.
WRITE = re.compile(r"[{} ]*(?!st\.|wmma\.store)[a-z][\w.]* (\{[^}]*\}|[^,]*),(.*)")


def registers_in(text: str) -> list[str]:
    return list(dict.fromkeys(found[0] for found in REGISTER.finditer(text)))


def written_first(block: str) -> set[str]:
    """The registers that the block writes before it reads them."""
    written: set[str] = set()
    seen: set[str] = set()
    for statement in block.split(";"):
        if parts := WRITE.fullmatch(statement):
            written |= set(registers_in(parts[1])) - set(registers_in(parts[2])) - seen
        seen.update(registers_in(statement))
    return written


def number(registers: list[str], taken: Counter[str]) -> dict[str, str]:
    names = {}
    for register in registers:
        kind = register.rstrip("0123456789")
        names[register] = f"{kind}{taken[kind]}"
        taken[kind] += 1
    return names


def renumbered(body: str) -> str:
    """`body` is a kernel on one line, with single spaces."""
    blocks = END_OF_BLOCK.split(body)
    blocks_with = Counter(register for block in blocks for register in registers_in(block))
    taken: Counter[str] = Counter()
    local_names: dict[str, str] = {}
    for block in blocks:
        own = {register for register in written_first(block) if blocks_with[register] == 1}
        here: Counter[str] = Counter()
        local_names |= number([register for register in registers_in(block) if register in own], here)
        taken |= here
    names = local_names | number([register for register in blocks_with if register not in local_names], taken)
    body = REGISTER.sub(lambda found: names[found[0]], body)
    return DECLARATION.sub(lambda found: f"%{found[1]}<{max(taken['%' + found[1]], 1)}>", body)
