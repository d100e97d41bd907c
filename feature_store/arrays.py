"""Flat arrays that grow in memory, and are saved as files that processes share by mmap."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]


def grown(array: np.ndarray, size: int, fill: float) -> np.ndarray:
    """`array` if it has `size` rows, else a copy with room to spare, padded with `fill`."""
    if len(array) >= size:
        return array
    larger = np.full((size + size // 4 + 64, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def save_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)


def load_arrays(folder: Path) -> Arrays:
    """Copy-on-write maps: pages are shared until written, and numba sees ordinary arrays."""
    return {path.stem: np.asarray(np.load(path, mmap_mode="c")) for path in folder.glob("*.npy")}


class Texts:
    """A list of byte strings: a packed, shareable part, and the changes since it was loaded."""

    def __init__(self, packed: np.ndarray | None = None, ends: np.ndarray | None = None) -> None:
        self._packed = (np.empty(0, np.uint8) if packed is None else packed).data
        self._ends = (np.zeros(1, np.int64) if ends is None else ends).data
        self._changed: dict[int, bytes] = {}

    def __getitem__(self, index: int) -> bytes:
        text = self._changed.get(index)
        if text is None:
            return self._packed[self._ends[index] : self._ends[index + 1]].tobytes()
        return text

    def __setitem__(self, index: int, text: bytes) -> None:
        self._changed[index] = text

    def packed(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The first `count` strings, as the constructor takes them."""
        texts = [self[index] for index in range(count)]
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        return np.frombuffer(b"".join(texts), np.uint8), ends
