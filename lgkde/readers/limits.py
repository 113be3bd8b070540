"""The sizes past which input is refused. docs/formats.md states them."""

from lgkde.errors import InputError

MIB = 2**20

NODES = 1_000_000  # in one graph
EDGES = 10_000_000  # edge rows or events in one graph
FIELDS = 10_000  # columns of a table, or fields of the nodes or edges
GAPS = 50_000_000  # values that some nodes or edges have and others lack, which still take their place in a column
NESTING = 64  # levels of JSON or XML
LINE = 4 * MIB  # one line of a table
DOCUMENT = 512 * MIB  # one JSON value or GraphML graph
ATOMS = 10_000  # in one molecule
ARCHIVE_FILES = 1_000_000
DOWNLOAD = 8192 * MIB
UNPACKED_RATIO = 200  # compressed data may unpack to this many times its size,
UNPACKED_FLOOR = 512 * MIB  # or to this, whichever is more


def unpacked(packed_size: int) -> int:
    """Return the bytes that compressed data of this size may unpack to."""
    return max(UNPACKED_FLOOR, UNPACKED_RATIO * packed_size)


def check(count: int, limit: int, where: str, unit: str) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        raise InputError(f"{where} is past the limit of {limit:,} {unit}")
