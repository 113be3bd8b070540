"""GraphML, with any number of graphs in a file. Entities are refused, never expanded."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from lgkde.errors import InputError
from lgkde.readers import limits
from lgkde.readers.building.raw_graphs import RawGraph
from lgkde.readers.sources.files import File

_NUMERIC = ("int", "integer", "long", "float", "double")


def read_graphml(file: File) -> Iterator[RawGraph]:
    """Yield each top-level graph; the nodes and edges of graphs nested in it are its own."""
    builder = _Builder(file.name)
    parser = DefusedXMLParser(target=builder)
    pending, blank = 0, True
    with file.open() as stream:
        try:
            while block := stream.read(2**18):
                parser.feed(block.lstrip() if blank else block)
                blank = blank and block.isspace()
                pending = 0 if builder.finished else pending + len(block)
                limits.check(pending, limits.DOCUMENT, file.name, "bytes in one graph")
                yield from builder.finished
                builder.finished.clear()
            if not blank:
                parser.close()
        except ParseError as error:
            raise InputError(f"{file.name}, line {error.position[0]}: broken XML: {error}") from None
        except DefusedXmlException:
            raise InputError(f"{file.name} declares XML entities, which are never expanded: remove them") from None
        except LookupError as error:
            raise InputError(f"{file.name}, line 1: {error}") from None
    yield from builder.finished


class _Builder:
    """Collects graphs from the parser's events, without building a tree."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.finished: list[RawGraph] = []
        self.keys: dict[str, dict[str, str]] = {}  # each <key>'s attributes, and its default
        self.defaults: dict[str, dict[str, Any]] = {}
        self.open: list[tuple[str, dict[str, Any]]] = []  # each open element, with its fields or attributes
        self.text: list[str] = []
        self.graph: Any = None
        self.undirected: list[int] = []  # the current graph's undirected edges

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self.open and tag != "graphml":
            raise InputError(f"{self.name} is not GraphML: its root is <{tag}>")
        limits.check(len(self.open), limits.NESTING, self.name, "levels of nesting")
        fields: dict[str, Any] = attributes
        graph, self.text = self.graph, []
        if tag == "key":
            self.keys[attributes.get("id", "")] = attributes
        elif tag == "graph" and len(self.open) == 1:
            self.defaults = {kind: self._defaults(kind) for kind in ("graph", "node", "edge")}
            fields = self.defaults["graph"] | {"id": attributes.get("id")}
            self.graph = RawGraph(fields, attributes.get("edgedefault") == "directed", [], [], [], [], [])
            self.undirected = []
        elif graph and tag == "node":
            graph.names.append(attributes.get("id"))
            graph.nodes.append(fields := dict(self.defaults["node"]))
            limits.check(len(graph.nodes), limits.NODES, f"{self.name}: a graph", "nodes")
        elif graph and tag == "edge":
            if attributes.get("directed", "true" if graph.directed else "false") in ("false", "0"):
                self.undirected.append(len(graph.edges))
            graph.sources.append(attributes.get("source"))
            graph.targets.append(attributes.get("target"))
            graph.edges.append(fields := dict(self.defaults["edge"]))
            limits.check(len(graph.edges), limits.EDGES, f"{self.name}: a graph", "edges")
        elif graph and tag == "hyperedge":
            graph.reason = "it has a hyperedge"
        self.open.append((tag, fields))

    def data(self, text: str) -> None:
        self.text.append(text)

    def end(self, _: str) -> None:
        tag, own = self.open.pop()
        if tag == "default":
            self.open[-1][1]["default"] = "".join(self.text)
        elif tag == "data":
            key = self.keys.get(own.get("key", ""), {"id": own.get("key", "")})
            if "yfiles.type" not in key:  # drawing instructions
                self.open[-1][1].update([_field(key, "".join(self.text))])
        elif tag == "NodeLabel" and (nodes := [fields for kind, fields in self.open if kind == "node"]):
            nodes[-1].setdefault("label", "".join(self.text))
        elif tag == "graph" and len(self.open) == 1:
            self._finish(self.graph)
        self.text = []

    def _finish(self, graph: Any) -> None:
        if graph.edges:
            graph.directed = len(self.undirected) < len(graph.edges)
        if graph.directed:  # among directed edges, an undirected one goes both ways
            for index in self.undirected:
                graph.sources.append(graph.targets[index])
                graph.targets.append(graph.sources[index])
                graph.edges.append(graph.edges[index])
        self.finished.append(graph)
        self.graph = None

    def _defaults(self, kind: str) -> dict[str, Any]:
        keys = (key for key in self.keys.values() if "default" in key and key.get("for", "all") in (kind, "all"))
        return dict(_field(key, key["default"]) for key in keys)


def _field(key: dict[str, str], text: str) -> tuple[str, Any]:
    name, kind, text = key.get("attr.name", key.get("id", "")), key.get("attr.type"), text.strip()
    if kind == "boolean":
        return name, text.lower() in ("true", "1")
    try:
        return name, float(text) if kind in _NUMERIC and name != "id" else text
    except ValueError:
        return name, text
