"""Seeded example data: the traces of a small web shop, and a day on which a few requests went wrong."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

from lgkde.whole_files import whole_file

# What each service calls: (service, chance, most calls). A cache miss is what sends the catalogue to its database.
_CALLS = {
    "browse": [("auth", 0.6, 1), ("catalogue", 1, 2), ("recommend", 0.5, 1)],
    "basket": [("auth", 1, 1), ("cart", 1, 1), ("catalogue", 0.7, 1)],
    "checkout": [("auth", 1, 1), ("cart", 1, 1), ("inventory", 1, 2), ("payment", 1, 1), ("email", 0.9, 1)],
    "auth": [("cache", 1, 1)],
    "catalogue": [("cache", 1, 1), ("database", 0.3, 1)],
    "recommend": [("catalogue", 1, 1)],
    "cart": [("cache", 1, 1)],
    "inventory": [("database", 1, 1)],
    "payment": [("fraud-check", 1, 1), ("bank", 1, 1)],
}
_OWN_MILLISECONDS = {"cache": 1, "database": 8, "bank": 120, "fraud-check": 25, "email": 15, "recommend": 20}

# Each fault strikes a checkout, and changes what some services call or how long they take.
FAULTS = {
    "a storm of retries to the bank": ({"payment": [("fraud-check", 1, 1)] + [("bank", 1, 1)] * 6}, {}),
    "a payment with no fraud check": ({"payment": [("bank", 1, 1)]}, {}),
    "a database 40 times slower": ({}, {"database": 320}),
    "a query for every item": ({"cart": [("database", 1, 1)] * 12}, {}),
    "a call to an unknown host": ({"auth": [("cache", 1, 1), ("paste-site", 1, 1)]}, {}),
}


def write_traces(path: Path, count: int, seed: int, faults: bool = False) -> dict[str, str]:
    """Write a table of spans, and return the injected faults by trace id."""
    rng = random.Random(seed)
    struck = dict(zip(rng.sample(range(count), len(FAULTS)), FAULTS, strict=True)) if faults else {}
    injected = {}
    with whole_file(path) as partial, partial.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["trace_id", "span_id", "parent_id", "service", "duration"])
        for number in range(count):
            trace = f"t{rng.getrandbits(48):012x}"
            page, calls, times = rng.choices(["browse", "basket", "checkout"], [5, 2, 3])[0], _CALLS, _OWN_MILLISECONDS
            if number in struck:
                injected[trace] = struck[number]
                other_calls, other_times = FAULTS[struck[number]]
                page, calls, times = "checkout", calls | other_calls, times | other_times
            spans = _spans(rng, "gateway", "", calls | {"gateway": [(page, 1, 1)]}, times)
            table.writerows((trace, *span) for span in spans)
    return injected


def _spans(rng: random.Random, service: str, parent: str, calls: dict, times: dict) -> Iterator[tuple]:
    """Yield a call's spans, its own last. Its duration includes its children's."""
    span, duration = f"s{rng.getrandbits(32):08x}", times.get(service, 4) * rng.lognormvariate(0, 0.25)
    for callee, chance, most in calls.get(service, []):
        for _ in range(rng.randint(1, most) if rng.random() < chance else 0):
            below = list(_spans(rng, callee, span, calls, times))
            duration += below[-1][3]
            yield from below
    yield span, parent, service, round(duration, 2)
