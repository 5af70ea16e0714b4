"""Reads input files, whichever Unicode encoding and line ends they were saved with."""

import codecs
import sys
from pathlib import Path

from stowage.errors import StowageError
from stowage.importers.findings import Place

MAX_FILE_BYTES = 4 << 20
STANDARD_INPUT = Path("-")

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def display_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise StowageError(f"cannot read {display_name(path)}: {error.strerror}") from None
    except ValueError:
        raise StowageError(f"{str(path)!r} is not a file name") from None
    if len(data) > limit:
        size = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"
        raise StowageError(f"{display_name(path)} is larger than the limit of {size}")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a file as text, without a byte order mark and with Unix line ends."""
    return decode(read_bytes(path, limit), display_name(path))


def decode(data: bytes, name: str) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # Guessing among the 8-bit encodings would put wrong letters into passwords and commands.
        line = data.count(b"\n", 0, error.start) + 1
        raise Place(name, line).error(f"the encoding is not {encoding.upper()}; save the file as UTF-8") from None
    if "\0" in text:
        raise StowageError(f"{name} is not a text file: it holds NUL bytes")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if data.startswith(marks):
            return encoding
    if len(data) >= 4 and data[1] == data[3] == 0 and data[0]:
        return "utf-16-le"
    if len(data) >= 4 and data[0] == data[2] == 0 and data[1]:
        return "utf-16-be"
    return "utf-8"
