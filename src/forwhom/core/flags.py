"""Messages name options as the command's flags. In Python, they are reworded here as arguments."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

SWITCHES = {"dose", "each-learner", "overwrite", "treated-at-start"}  # the flags that take no value
_ONLY_IN_THE_COMMAND = {"data", "help", "save-model", "scheduler"}
# A word after a flag is its value, unless it is one of these, with which a sentence goes on.
_PROSE = (
    "a also an and applies apply are as at but by can cannot could counts did does each for from "
    "gives had has have holds if in instead is it leaves lists makes may means must name names "
    "need needs nor not of on only or out says shows so takes than that the then to too unless "
    "was were when where which will with without would"
)
_FLAG = re.compile(
    r"(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w'\"])"
    rf"(?:[ =](?!--|\(|(?:{_PROSE.replace(' ', '|')})[,.;:]?(?:\s|$))"
    r"""(?:(?P<quoted>'[^']*'|"[^"]*")|(?P<bare>\S+?)(?=[,.;:)?]*(?:\s|$))))?"""
)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")
_in_command = [False]  # for the whole process, since a worker thread may word a message


@contextmanager
def naming_flags(in_command: bool = True) -> Iterator[None]:
    """Within this block, messages keep their flags."""
    _in_command.append(in_command)
    try:
        yield
    finally:
        _in_command.pop()


def worded(message: str) -> str:
    """The message for whoever will read it: "--min-cell 5" is "min_cell=5" in Python."""
    return message if _in_command[-1] else _FLAG.sub(_as_argument, message)


def _as_argument(flag: re.Match[str]) -> str:
    name, bare = flag["name"], flag["bare"]
    if name in _ONLY_IN_THE_COMMAND:
        return flag[0]
    if name in SWITCHES:
        return f"{name.replace('-', '_')}=True{flag[0].removeprefix(f'--{name}')}"
    value = flag["quoted"] or (bare and (bare if _NUMBER.fullmatch(bare) else repr(bare))) or ""
    return f"{name.replace('-', '_')}={value}"
