"""Compressed request bodies, which are never expanded past the size limit."""

from __future__ import annotations

import gzip
import io
import sys
import zlib

from graticule.wire.document import MAX_BYTES, Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def too_large(most: int = MAX_BYTES) -> Refusal:
    return Refusal(f"The request body is over the limit of {most >> 20} MB.", None, "request_too_large", 413)


def expanded(body: bytes, encoding: str) -> bytes:
    try:
        match encoding:
            case "identity":
                return body
            case "gzip" | "x-gzip":
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
            case "zstd":
                body = zstd.ZstdFile(io.BytesIO(body)).read(MAX_BYTES + 1)
            case "deflate":
                body = zlib.decompressobj().decompress(body, MAX_BYTES + 1)
            case _:
                raise Refusal(
                    f"Content-Encoding {encoding[:40]!r} is not supported.", None, "unsupported_encoding", 415
                )
    except (zlib.error, zstd.ZstdError, OSError, EOFError) as error:
        raise Refusal(
            f"The request body is not valid {encoding}: {error}.", None, "invalid_encoding"
        ) from None
    if len(body) > MAX_BYTES:
        raise too_large()
    return body
