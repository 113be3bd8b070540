"""JSON as a stream of values, and node-link graphs among them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lgkde.errors import InputError
from lgkde.readers import limits
from lgkde.readers.building.records import Record
from lgkde.readers.sources.files import File

_SPACE = re.compile(r"[\s\ufeff]*")


def documents(file: File) -> Iterator[tuple[str, Any]]:
    """Yield each value with its file and line: the one value, the items of a list, or the lines of JSON Lines."""
    text = _Text(file)
    while first := text.peek():
        if first != "[":
            yield text.place(), text.value()
            continue
        text.skip()
        while text.peek() != "]":
            yield text.place(), text.value()
            if text.peek() == ",":
                text.skip()
            elif text.peek() != "]":
                raise InputError(f"{text.place()}: broken JSON: expected , or ] in the list")
        text.skip()


def read_node_link(file: File) -> Iterator[Record]:
    for _, document in documents(file):
        wrapped = isinstance(document, dict) and isinstance(document.get("graphs"), list)
        yield from map(_record, document["graphs"] if wrapped else [document])


def _record(document: Any) -> Record:
    """Convert what `networkx.node_link_data` writes; anything else gives a rejected graph."""
    if not isinstance(document, dict):
        return Record(reason="it is not a JSON object")
    parts = ("directed", "multigraph", "graph", "nodes", "links", "edges")
    about = {key: value for key, value in document.items() if key not in parts}
    if isinstance(document.get("graph"), dict):
        about |= document["graph"]
    nodes, lists = document.get("nodes"), [document[key] for key in ("edges", "links") if document.get(key) is not None]
    if not isinstance(nodes, list):
        return Record(about, reason="it has no list of nodes")
    if not lists or not all(isinstance(edges, list) for edges in lists):
        return Record(about, reason="it has no list of edges or links")
    edges = max(lists, key=len)
    nodes = [node if isinstance(node, dict) else {"id": node} for node in nodes]
    edges = [
        dict(zip(("source", "target"), e, strict=True)) if isinstance(e, list) and len(e) == 2 else e for e in edges
    ]
    if not all(isinstance(edge, dict) for edge in edges):
        return Record(about, reason="an edge is not an object with a source and a target")
    sources, targets = ([edge.pop(end, None) for edge in edges] for end in ("source", "target"))
    if any("id" in node for node in nodes):
        names = [node.pop("id", None) for node in nodes]
    elif any(isinstance(source, str) for source in sources):
        names = [node.pop("name", None) for node in nodes]
    else:
        names = list(range(len(nodes)))  # D3 refers to nodes by position
    if document.get("multigraph"):
        for edge in edges:
            edge.pop("key", None)
    directed = document.get("directed")
    directed = None if directed is None else str(directed).lower() in ("true", "1")
    return Record(about, directed, names, nodes, sources, targets, edges)


class _Text:
    """A window on a file's text that grows to hold one JSON value."""

    def __init__(self, file: File) -> None:
        self.name, self.blocks = file.name, file.blocks(whole_lines=False)
        self.text, self.at, self.line = "", 0, 1
        self.decode = json.JSONDecoder().raw_decode

    def place(self) -> str:
        return f"{self.name}, line {self.line}"

    def peek(self) -> str:
        """Move to the next character that is not a space, and return it; "" at the end."""
        while True:
            self._move(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._grow():
                return self.text[self.at : self.at + 1]

    def skip(self) -> None:
        self.at += 1

    def value(self) -> Any:
        while True:
            try:
                value, end = self.decode(self.text, self.at)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if cut_short and self._grow():
                    continue
                self._move(min(error.pos, len(self.text.rstrip())))
                raise InputError(f"{self.place()}: broken JSON: {error.msg.removesuffix(' at')}") from None
            except RecursionError:
                raise InputError(f"{self.place()} is past the limit of {limits.NESTING} levels of nesting") from None
            except ValueError as error:
                raise InputError(f"{self.place()}: broken JSON: {error}") from None
            self._move(end)
            return value

    def _move(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def _grow(self) -> bool:
        """Double the window, so that parsing a large value again and again stays linear. False at the file's end."""
        held = len(self.text) - self.at
        limits.check(held, limits.DOCUMENT, self.place(), "characters in one JSON value")
        more, size = [], 0
        for _, block in self.blocks:
            more.append(block)
            size += len(block)
            if size >= held or size + held > limits.DOCUMENT:
                break
        if more:
            self.text, self.at = "".join([self.text[self.at :], *more]), 0
        return bool(more)
