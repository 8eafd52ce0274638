import base64
import io
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from graticule import tokens
from graticule.wire.attachments import part_tokens
from graticule.wire.media import pdf_pages
from tests import chats

MEGABYTE = "A" * 1_000_000
PDF = base64.b64encode(b"%PDF-1.4 /Type /Pages " + b"<< /Type /Page >>" * 7 + b"x" * 900_000).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "data": MEGABYTE}}


@pytest.mark.parametrize(
    ("part", "least", "most"),
    [
        (IMAGE, 1568, 1700),
        ({"type": "input_image", "image_url": MEGABYTE, "detail": "low"}, 85, 85),
        ({"type": "input_audio", "input_audio": {"data": MEGABYTE, "format": "mp3"}}, 900, 1100),
        ({"type": "document", "source": {"type": "base64", "data": PDF}}, 21_000, 21_000),
        ({"type": "input_file", "file_data": f"data:application/pdf;base64,{PDF}"}, 21_000, 21_000),
        ({"type": "file", "file": {"file_id": "file-1"}}, 3000, 3000),
        ({"type": "document", "source": {"type": "text", "data": "word " * 9000}}, 9000, 9100),
        ({"type": "document", "source": {"type": "content", "content": [IMAGE, IMAGE]}}, 3200, 3300),
        ({"type": "web_search_result", "title": "A page", "encrypted_content": "QUJD" * 2500}, 2000, 2100),
    ],
)
def test_a_part_counts_by_its_type_and_not_by_its_bytes(part, least, most):
    assert least <= part_tokens(part, tokens.count) <= most


def spelled(data):
    return base64.b64encode(data).decode()


def picture(width, height, kind="PNG"):
    Image.new("L", (width, height)).save(file := io.BytesIO(), kind)
    return spelled(file.getvalue())


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_counts_by_its_patches(kind):
    assert part_tokens({"type": "image", "source": {"data": picture(280, 140, kind)}}, tokens.count) == 50


@pytest.mark.parametrize(
    ("size", "detail", "claude", "openai"),
    [
        ((32, 32), "auto", 4, 255),
        ((1024, 1024), "high", 1369, 1369),
        ((2000, 100), "high", 288, 765),
        ((4000, 3000), "low", 4784, 85),
        ((4000, 3000), "high", 4784, 2500),
        ((4000, 3000), "original", 4784, 10_000),
    ],
)
def test_an_image_counts_by_its_dimensions_and_detail(size, detail, claude, openai):
    url = f"data:image/png;base64,{(data := picture(*size))}"
    parts = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        {"type": "image_url", "image_url": {"url": url, "detail": detail}},
        {"type": "input_image", "image_url": url, "detail": detail},
    ]
    assert [part_tokens(part, tokens.count) for part in parts] == [claude, openai, openai]


def packed_pdf(pages, *, ballast=b"", count=None, junk=b""):
    """With its objects in a compressed stream, as current writers make them."""
    kids = b" ".join(b"%d 0 R" % (3 + n) for n in range(pages))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Junk[%s]/Count %d/Kids[%s]>>" % (junk, pages if count is None else count, kids),
        *[b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]>>"] * pages,
    ]
    index, content = b"", b""
    for number, text in enumerate(objects, 1):
        index, content = index + b"%d %d " % (number, len(content)), content + text + b"\n"

    def stream(number, keys, data):
        data = zlib.compress(data)
        head = b"%d 0 obj\n<<%s/Filter/FlateDecode/Length %d>>" % (number, keys, len(data))
        return head + b"\nstream\n" + data + b"\nendstream\nendobj\n"

    start, holder = b"%PDF-1.5\n%" + ballast + b"\n", len(objects) + 1
    file = start + stream(holder, b"/Type/ObjStm/N %d/First %d" % (len(objects), len(index)), index + content)
    rows = [(0, 0, 0), *((2, holder, n) for n in range(len(objects))), (1, len(start), 0), (1, len(file), 0)]
    keys = b"/Type/XRef/W[1 4 2]/Root 1 0 R/Size %d" % len(rows)
    table = stream(holder + 1, keys, b"".join(struct.pack(">BIH", *row) for row in rows))
    return file + table + b"startxref\n%d\n%%%%EOF\n" % len(file)


@pytest.mark.parametrize(("pages", "ballast"), [(2, 3_000_000), (100, 0)])
def test_a_pdf_with_compressed_objects_counts_by_its_pages(pages, ballast):
    part = {"type": "input_file", "file_data": spelled(packed_pdf(pages, ballast=b"x" * ballast))}

    assert part_tokens(part, tokens.count) == 3000 * pages
    assert part_tokens({**part, "tariff": "gemini"}, tokens.count) == 1120 * pages


@pytest.mark.parametrize(
    "flaw",
    [
        {"count": 10**15},
        {"count": -1},
        {"junk": b" " * 20_000_000},
        {"junk": b"1 " * 90_000, "ballast": b"x" * 2000},
    ],
    ids=["too many", "negative", "expands", "slow to parse"],
)
def test_a_pdf_that_lies_or_takes_too_much_work_is_one_page(flaw):
    assert pdf_pages(packed_pdf(7, **flaw)) == 1


@settings(max_examples=60)
@given(st.integers(0, 500), st.integers(0, 40), st.binary(max_size=9))
def test_a_damaged_file_is_still_counted(at, cut, added):
    for kind, data in (
        ("input_file", packed_pdf(3)),
        ("input_image", base64.b64decode(picture(40, 40, "JPEG"))),
    ):
        damaged = spelled(data[:at] + added + data[at + cut :])
        assert part_tokens({"type": kind, "file_data": damaged}, tokens.count) > 0


def test_a_text_file_counts_as_its_text_and_is_excerpted_like_any():
    text = "".join(f"2026-01-01 row {n}: all is well\n" for n in range(2000))
    file = {"filename": "app.log", "file_data": f"data:text/plain;base64,{spelled(text.encode())}"}
    asked = chats.user([{"type": "text", "text": "What failed?"}, {"type": "file", "file": file}])
    got = chats.Session(3000).forward([asked])

    assert part_tokens({"type": "input_file", **file}, tokens.count) == tokens.count(f"app.log\n{text}")
    assert "row 0: all is well" in chats.content(got[0])
    assert chats.size(got) <= 3000
