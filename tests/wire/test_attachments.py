import base64

import pytest

from graticule import tokens
from graticule.wire.attachments import part_tokens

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
