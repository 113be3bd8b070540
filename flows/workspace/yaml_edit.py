"""Change values in a YAML file that the user also edits, leaving every other character as it is.

A round trip through ruamel.yaml would restyle the file, refuse a repeated key, and lose the comments after a list.
"""

import logging
import math
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from lgkde.whole_files import whole_file

Keys = Sequence[str]  # the way from the top of the file to a value

log = logging.getLogger("lgkde")


def set_values(path: Path, changes: Iterable[tuple[Keys, Any]]) -> None:
    """Write each value under its keys. None removes a key from a `{...}` mapping, and is `null` elsewhere."""
    path = path.resolve()  # a link stays a link
    original = text = path.read_bytes().decode()
    wanted = yaml.safe_load(text)
    for keys, value in changes:
        wanted = _with_value(wanted, keys, value)
        with suppress(yaml.YAMLError):
            text = _edit(text, keys, value)
    if not _holds(text, wanted):  # such as where an alias refers to the changed value
        backup = shutil.copy(path, f"{path}.{time.strftime('%Y%m%d-%H%M%S')}.orig")
        log.warning("%s had to be written afresh, without its comments; the earlier file is %s", path.name, backup)
        text = yaml.safe_dump(wanted, sort_keys=False, allow_unicode=True)
    if text != original:
        with whole_file(path) as partial:
            partial.touch(path.stat().st_mode)  # it may hold a secret address
            partial.write_bytes(text.encode())
            shutil.copymode(path, partial)


def _edit(text: str, keys: Keys, value: Any) -> str:
    """Follow the keys through the indented mappings, and write what is left of them on one line."""
    node, depth = yaml.compose(text, yaml.SafeLoader), 0
    if node is None:  # nothing but comments
        return f"{text}\n{_inline(keys[0])}: {_inline(_with_value(None, keys[1:], value))}\n"
    start, old = node.start_mark.index, yaml.safe_load(text)
    while depth < len(keys) and isinstance(node, yaml.MappingNode) and not node.flow_style:
        name, rest = keys[depth], keys[depth + 1 :]
        if not (entries := [entry for entry in node.value if entry[0].value == name]):
            return _append(text, node, f"{_inline(name)}: {_inline(_with_value(None, rest, value))}")
        key, node = entries[-1]  # of a repeated key, the last one counts
        start, old, depth = key.end_mark.index, old[name], depth + 1
    new = _inline(_with_value(old, keys[depth:], value))
    return _replace(text, start, _end(text, node), f": {new}" if depth else new)


def _append(text: str, mapping: yaml.MappingNode, entry: str) -> str:
    end = re.compile(r"[\r\n]|\Z").search(text, _end(text, mapping))
    assert end
    newline, indent = "\r\n" if "\r\n" in text else "\n", " " * mapping.value[0][0].start_mark.column
    return f"{text[: end.start()]}{newline}{indent}{entry}{text[end.start() :]}"


def _replace(text: str, start: int, end: int, new: str) -> str:
    """Replace a span, and keep the comments that were within it."""
    spans = [(token.start_mark, token.end_mark) for token in yaml.scan(text)]
    tokens = [range(first.index, last.index) for first, last in spans if first and last]
    comments: dict[int, str] = {}  # by where each ends, so that a # within a comment starts no other
    for found in re.compile(r"(?=(#[^\r\n]*))").finditer(text, start, end):
        if not any(found.start() in token for token in tokens):
            comments.setdefault(found.end(1), found[1])
    return "  ".join([text[:start] + new, *comments.values()]) + text[end:]


def _end(text: str, node: yaml.Node) -> int:
    """Return where a node's last value ends. The mark of an indented block lies beyond the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    assert node.end_mark
    return len(text[: node.end_mark.index].rstrip())


def _with_value(old: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    mapping = dict(old) if isinstance(old, dict) else {}
    mapping[keys[0]] = _with_value(mapping.get(keys[0]), keys[1:], value)
    return {key: inner for key, inner in mapping.items() if inner is not None or key != keys[0]}


def _inline(value: Any) -> str:
    listed = yaml.safe_dump([value], default_flow_style=True, width=math.inf, sort_keys=False, allow_unicode=True)
    return listed.strip()[1:-1]


def _holds(text: str, wanted: Any) -> bool:
    def without_nulls(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}

    try:
        return bool(without_nulls(yaml.safe_load(text)) == without_nulls(wanted))
    except yaml.YAMLError:
        return False
