"""Workers share no disk with the head, so they reach a local results folder through an actor there."""

from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysweep.store.files import ArrowFiles, Files


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)
class _Gateway:
    def __init__(self, location: str) -> None:
        self._files = ArrowFiles(location)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._files, method)(*arguments)


class _HeadFiles:
    def __init__(self, location: str) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"scheduling_strategy": here, "max_concurrency": 8}
        self._gateway = _Gateway.options(**options).remote(location)  # type: ignore[attr-defined]

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(self._gateway.call.remote(method, *arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def read(self, path: str) -> bytes:
        return self._call("read", path)

    def write(self, path: str, content: bytes | bytearray) -> None:
        self._call("write", path, content)

    def exists(self, path: str) -> bool:
        return self._call("exists", path)

    def existing(self, paths: Iterable[str]) -> set[str]:
        return self._call("existing", list(paths))

    def names(self, folder: str) -> list[str]:
        return self._call("names", folder)

    def remove(self, path: str) -> None:
        self._call("remove", path)


def files_for_workers(files: ArrowFiles) -> Files:
    return _HeadFiles(files.location) if files.is_local else files
