"""The parallel map that the data package is handed."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import ray


def cluster_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map over the cluster, drawing items only as fast as it takes them."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:  # not worth starting a worker for
        yield from map(function, first)
        return
    remote = ray.remote(function)
    pending: list[Any] = []
    for item in chain(first, items):
        pending.append(remote.remote(item))
        if len(pending) > 2 * ray.cluster_resources().get("CPU", 1):
            done, pending = ray.wait(pending)
            yield ray.get(done[0])
    for call in pending:
        yield ray.get(call)
