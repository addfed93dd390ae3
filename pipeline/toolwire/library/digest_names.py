"""The stream name of a response that has no id. Another that begins in the same way has it too."""

import re
from hashlib import blake2b

_DIGEST_NAME = re.compile("response-[0-9a-f]{16}")


def digest_name(opening: bytes) -> str:
    return f"response-{blake2b(opening, digest_size=8).hexdigest()}"


def is_digest_name(stream: str) -> bool:
    return bool(_DIGEST_NAME.fullmatch(stream))
