"""A results folder's parts, under a layer in memory that takes whatever is written."""

from collections.abc import Iterable

from raysweep.store.files import Files


class Overlay:
    def __init__(self, beneath: Files) -> None:
        self._beneath, self._own = beneath, dict[str, bytes]()

    def read(self, path: str) -> bytes:
        if path in self._own:
            return self._own[path]
        if not path.startswith("parts/"):
            raise FileNotFoundError(path)
        return self._beneath.read(path)

    def write(self, path: str, content: bytes | bytearray) -> None:
        self._own[path] = bytes(content)

    def exists(self, path: str) -> bool:
        return path in self._own or (path.startswith("parts/") and self._beneath.exists(path))

    def existing(self, paths: Iterable[str]) -> set[str]:
        return set(filter(self.exists, paths))

    def names(self, folder: str) -> list[str]:
        """In the layer alone."""
        inside = (path.removeprefix(f"{folder}/") for path in self._own if path.startswith(f"{folder}/"))
        return sorted({path.partition("/")[0] for path in inside})

    def remove(self, path: str) -> None:
        self._own = {own: content for own, content in self._own.items() if not f"{own}/".startswith(f"{path}/")}
