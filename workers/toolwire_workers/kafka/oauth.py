"""Tokens for SASL OAUTHBEARER, from a file or from the user's own function."""

import inspect
import pkgutil
import time
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError
from anyio import to_thread

from toolwire_workers.errors import UsageError
from toolwire_workers.kafka.options import KafkaOptions, read_secret

# Later than any time in seconds, and earlier than any in milliseconds.
_MILLISECONDS_FROM = 10**11


class _Claims(msgspec.Struct):
    exp: float


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Asks `source` at each new connection for a token, alone or with extensions or its expiry."""

    def __init__(self, source: Callable[[], Any]) -> None:
        self._source = source
        self._extensions: dict[str, str] = {}
        self._expiry: float | None = None

    async def token(self) -> str:
        try:
            result = await to_thread.run_sync(self._source, abandon_on_cancel=True)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            # The message of someone else's exception may quote a secret.
            raise AuthenticationFailedError(
                f"the token provider raised {type(error).__name__}"
            ) from error
        match result:
            case str(token):
                self._expiry = _claimed_expiry(token)
            case (str(token), dict(extensions)):
                self._expiry, self._extensions = _claimed_expiry(token), extensions
            case (str(token), int(told) | float(told)):
                self._expiry = told / 1000 if told >= _MILLISECONDS_FROM else told
            case _:
                raise AuthenticationFailedError(
                    "the token provider returned no token, (token, expiry) or (token, extensions)"
                )
        return token

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def refusal(self) -> str:
        """An expiry only explains. Clocks differ, so a broker says whether a token is good."""
        if self._expiry is not None and 0 < self._expiry <= time.time():
            return time.strftime(
                "the OAuth token expired at %Y-%m-%dT%H:%M:%SZ", time.gmtime(self._expiry)
            )
        return "the broker has not accepted the OAuth token"


def _claimed_expiry(token: str) -> float | None:
    """A JSON Web Token says when it expires. Other tokens are opaque."""
    try:
        claims = urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(claims, type=_Claims).exp
    except (IndexError, ValueError, RecursionError):
        return None


def token_provider(options: KafkaOptions) -> TokenProvider:
    name, path = options.oauth_provider, options.oauth_token_file
    if path and not name:
        read_token = partial(read_secret, "oauth_token_file", path)
        read_token()
        return TokenProvider(read_token)
    if path or not name:
        raise UsageError("OAUTHBEARER needs one of oauth_token_file and oauth_provider")
    try:
        source = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"oauth_provider: cannot load {name}: {error}") from None
    if not callable(source):
        raise UsageError(f"oauth_provider: {name} is not a function")
    return TokenProvider(source)
