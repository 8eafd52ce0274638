"""The elements of a request's array of messages or items, as their bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple, overload

from graticule.wire.document import decode, encode


class Piece(NamedTuple):
    key: bytes
    data: bytes

    @classmethod
    def of(cls, value: bytes | dict[str, Any]) -> Piece:
        data = value if isinstance(value, bytes) else encode(value)
        return cls(sha256(data).digest(), data)

    @property
    def may_be_marked(self) -> bool:
        """Whether it may hold a cache breakpoint."""
        return b'"cache_control"' in self.data or b'"prompt_cache_breakpoint"' in self.data

    def value(self) -> Any:
        return decode(self.data, None, 2)


@dataclass(frozen=True)
class Pieces(Sequence[Piece]):
    """Pieces where they stand. Each is copied out only on demand, and most of a long history never is."""

    source: bytes
    keys: Sequence[bytes]
    offsets: Sequence[int]
    """Where each begins, and where one more would."""
    separator: bytes

    @classmethod
    def at(
        cls, source: bytes, start: int, keys: Sequence[bytes], sizes: Sequence[int], separator: bytes
    ) -> Pieces:
        return cls(source, keys, list(accumulate(sizes, initial=start)), separator)

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, index: int) -> Piece: ...
    @overload
    def __getitem__(self, index: slice) -> list[Piece]: ...
    def __getitem__(self, index: int | slice) -> Piece | list[Piece]:
        source, keys, offsets, gap = self.source, self.keys, self.offsets, len(self.separator)
        chosen = range(len(keys))[index]
        indices = [chosen] if isinstance(chosen, int) else chosen
        pieces = [Piece(keys[n], source[offsets[n] : offsets[n + 1] - gap]) for n in indices]
        return pieces[0] if isinstance(chosen, int) else pieces
