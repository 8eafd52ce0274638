"""A Merkle tree as RFC 9162 defines it, kept as the roots of its complete subtrees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from hashlib import sha256


@dataclass(frozen=True)
class Tree:
    size: int = 0
    peaks: tuple[bytes, ...] = ()
    """Largest first: one for each bit that is set in the size."""

    def with_leaf(self, data: bytes) -> Tree:
        peaks, node, size = list(self.peaks), sha256(b"\x00" + data).digest(), self.size
        while size & 1:
            node, size = _parent(peaks.pop(), node), size >> 1
        return Tree(self.size + 1, (*peaks, node))

    @property
    def root(self) -> bytes:
        return (
            reduce(lambda right, left: _parent(left, right), reversed(self.peaks))
            if self.peaks
            else sha256().digest()
        )


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
