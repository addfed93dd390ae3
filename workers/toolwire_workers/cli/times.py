"""A time on the command line: ISO 8601, a Kafka timestamp, or an age."""

import re
import time
from typing import Annotated

from msgspec import Meta

from toolwire_workers.errors import UsageError

TIME = {"metavar": "TIME", "flag_only": True}
Since = Annotated[
    str | None, Meta(description="records from this time on, or of this age: 15m, 2h", extra=TIME)
]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_time(flag: str, text: str | None) -> int | None:
    """In milliseconds since 1970. Raises `UsageError`."""
    from toolwire_workers.files.pick import milliseconds_of

    if text is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,9})([smhd])", text):
        return int((time.time() - int(age[1]) * _SECONDS[age[2]]) * 1000)
    if re.fullmatch(r"[0-9]{12,14}", text):
        return int(text)
    try:
        return milliseconds_of(text)
    except ValueError:
        raise UsageError(
            f"{flag} {text}: expected a time such as 2026-01-31T12:00:00Z, a Kafka timestamp "
            "in milliseconds, or an age such as 15m"
        ) from None
