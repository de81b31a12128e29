"""Keeps machine code and other results between runs. Whatever is wrong with it, the worst is a miss."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from nnspec.support.diagnostics import SpecError
from nnspec.support.saving import replacing

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("NNSPEC_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("nnspec")


def _seal(key: str, code: bytes) -> bytes:
    # The key is hashed too, so that a sound file under another's name is refused.
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    try:
        stored = (folder() / key).read_bytes()
    except OSError:
        return None
    seal, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if seal == _seal(key, code) else None


def is_writable() -> bool:
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.access(folder(), os.W_OK)


def write(key: str, code: bytes) -> None:
    with suppress(OSError, SpecError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder() / key) as file:
            file.write(_seal(key, code) + code)
