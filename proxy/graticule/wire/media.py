"""The size of an image and the length of a PDF, read with bounded work. The libraries load on first use."""

from __future__ import annotations

import logging
import re
import sys
from base64 import urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import count

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
"""Those that providers take."""
_PAGE_OBJECT = re.compile(rb"/Type\s{0,3}/Page\b")
_STREAM_BYTES = 2 << 20
_STEPS_A_BYTE, _MOST_STEPS = 200, 4_000_000
"""Calls and returns inside pypdf. Counted and not timed, so that a file always gives the same answer."""


class _TooMuchWork(BaseException):
    """Not an `Exception`, which pypdf would catch, and go on repairing the file."""


def decoded(spelled: str) -> bytes:
    """Base64 in either alphabet, bare or in a `data:` URL. Anything else is empty."""
    if spelled.startswith(("http:", "https:")):
        return b""
    try:
        return urlsafe_b64decode(spelled.rpartition(",")[2] + "==")
    except ValueError:
        return b""


def image_size(data: bytes) -> tuple[int, int] | None:
    """From the header. No pixel is decoded."""
    if not data:
        return None
    from PIL import Image

    # Pillow raises errors of many types for a damaged file.
    with suppress(Exception), Image.open(BytesIO(data), formats=_IMAGE_FORMATS) as image:
        return image.size
    return None


def is_pdf(data: bytes) -> bool:
    return b"%PDF-" in data[:1024]


def pdf_pages(data: bytes) -> int:
    """As the file declares them. One that cannot be read has those that are in plain sight, or one."""
    # A thread of its own, so that the profile hook displaces no profiler's.
    with ThreadPoolExecutor(1) as thread:
        declared = thread.submit(_declared_pages, data).result()
    return declared if 0 < declared <= len(data) else max(1, len(_PAGE_OBJECT.findall(data)))


def _declared_pages(data: bytes) -> int:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    steps, most = count(), min(_MOST_STEPS, _STEPS_A_BYTE * len(data))

    def step(*_: object) -> None:
        if next(steps) > most:
            raise _TooMuchWork

    filters = ("zlib", "lzw", "run_length", "brotli")
    limits = {f"{name}_maximum_output_length": min(_STREAM_BYTES, 100 * len(data)) for name in filters}
    with suppress(Exception, _TooMuchWork), pypdf.apply_configuration(None, jbig2dec_binary=None, **limits):
        sys.setprofile(step)
        try:
            return int(pypdf.PdfReader(BytesIO(data)).root_object["/Pages"]["/Count"])  # type: ignore[index]
        finally:
            sys.setprofile(None)
    return 0
