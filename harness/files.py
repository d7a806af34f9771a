"""Reading files as people save them, and writing files whole or not at all."""

import codecs
import hashlib
import os
import uuid
from pathlib import Path

from harness.errors import InputError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or GBK, with or without a byte order mark, to text with LF."""
    return _decode(data).replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    head = data[:4096]
    if head.count(0) > len(head) // 8:
        little_endian = head[1::2].count(0) > head[::2].count(0)
        return data.decode("utf-16-le" if little_endian else "utf-16-be", "replace")
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    # A few stray bytes among much valid non-ASCII text are damage, not another encoding.
    if damaged * 4 <= len(text) - len(text.encode("ascii", "ignore")):
        return text
    try:
        return data.decode("gb18030")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def read_input(path: Path, limit: int) -> bytes:
    """Read a file that the user named, refusing one of more than `limit` bytes."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MiB. Split or trim it.")
    return data


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def not_ours(path: Path, option: str) -> InputError:
    return InputError(
        f"{path} was not written by gguf-matrix, and is left as it is. "
        f"Move it, or give {option} another folder."
    )


def partial_path(path: Path) -> Path:
    """Return a private name beside `path`, to be renamed over it once complete."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial")


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
