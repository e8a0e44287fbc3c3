import base64

import pytest

from pacc import ToolContext, ToolError
from pacc_tools.files import read_media


@pytest.mark.parametrize(
    ("data", "mime_type"),
    [
        (b"\x89PNG\r\n\x1a\n", "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF89a", "image/gif"),
        (b"RIFF\n\0\0\0WEBP", "image/webp"),
        (b"%PDF-1.7", "application/pdf"),
    ],
)
def test_the_kind_comes_from_the_content(tmp_path, data, mime_type):
    (tmp_path / "a.png").write_bytes(data)
    found = read_media("a.png", context=ToolContext(workdir=tmp_path))
    assert (found["mimeType"], base64.b64decode(found["data"])) == (mime_type, data)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("text.png", "is not a PNG"),
        ("big.png", "20 MiB"),
        ("../a.png", "outside"),
        ("no.png", "no such file"),
    ],
)
def test_refusals(tmp_path, path, message):
    (tmp_path / "text.png").write_text("Hello")
    with open(tmp_path / "big.png", "wb") as file:
        file.truncate((20 << 20) + 1)
    with pytest.raises(ToolError, match=message):
        read_media(path, context=ToolContext(workdir=tmp_path))
