"""Refusing text that is nested too deeply. MLIR's parser and printer recurse, and would overflow the C stack."""

from __future__ import annotations

import re

from opreg.errors import OpError
from opreg.limits import MAX_NESTING

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//[^\n\r]*+')
_TOKEN = re.compile(
    r"(?P<alias>[#!][\w$.-]++)(?P<defined>\s*+=)?|(?P<op>^[ \t]*+(?:module|func\.func)\b)|<[\w?]*+>|->|<=|[][(){}<>]",
    re.MULTILINE,
)
_AFFINE = re.compile(r"affine_(?:map|set)\s*+<((?:->|>=|[^>])*+)")
_OPERATOR = re.compile(r"[-+*]|mod|div")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_MOST_USES = 1_000_000


def check_nesting(text: str) -> None:
    """Count the open brackets at each point, with each alias, such as `#loc7`, standing for its definition."""
    text = _STRING_OR_COMMENT.sub("", text)

    def refusal(at: int, what: str = f"the text is nested more than {MAX_NESTING} levels deep") -> OpError:
        line = text.count("\n", 0, at) + 1
        return OpError(f"from_stablehlo: at line {line} {what}, which is the limit")

    for affine in _AFFINE.finditer(text):  # where an operator nests without brackets
        if len(_OPERATOR.findall(affine[1])) > MAX_NESTING:
            raise refusal(affine.start())
    awaited: list[str] = []
    aliases: dict[str, tuple[int, int]] = {}  # the depth of each, and how many aliases it expands to
    defining = None
    for token in _TOKEN.finditer(text):
        depth, uses = aliases.get(token["alias"], (0, 0))
        if (token["defined"] or token["op"]) and not awaited:
            defining = token["alias"]
        elif token[0] in _CLOSERS:
            awaited.append(_CLOSERS[token[0]])
        elif awaited and token[0] == awaited[-1]:
            awaited.pop()
        depth += len(awaited)
        if depth > MAX_NESTING:
            raise refusal(token.start())
        if defining:
            deepest, total = aliases.get(defining, (0, 1))
            aliases[defining] = max(deepest, depth), total + uses
            if total > _MOST_USES:
                raise refusal(token.start(), f"{defining} expands to more than {_MOST_USES:,} aliases")
