"""How to reach a cluster. This module is light: it imports no Kafka client."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from toolwire_workers.errors import UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
_SECRET = {"secret": True}


class KafkaOptions(Struct, frozen=True, kw_only=True):
    """A cluster's address and the credentials for it."""

    bootstrap_servers: Annotated[
        str, Meta(description="brokers, separated by commas", extra={"metavar": "HOST:PORT"})
    ]
    broker_timeout_seconds: Annotated[
        float, Meta(ge=1, le=600, description="deadline for a broker call and for a transaction")
    ] = 10.0
    tls: Annotated[bool, Meta(description="connect with TLS; any TLS file implies it")] = False
    tls_ca_file: Annotated[
        str | None, Meta(description="authorities to trust in place of the system's")
    ] = None
    tls_cert_file: Annotated[str | None, Meta(description="the client's certificate, in PEM")] = (
        None
    )
    tls_key_file: Annotated[str | None, Meta(description="the client's private key, in PEM")] = None
    tls_key_password: Annotated[
        str | None, Meta(description="the private key's password", extra=_SECRET)
    ] = None
    tls_key_password_file: Annotated[
        str | None, Meta(description="a file that holds the private key's password")
    ] = None
    sasl_mechanism: Annotated[Mechanism | None, Meta(description="how to log in")] = None
    sasl_username: Annotated[str | None, Meta(description="the user, for PLAIN and SCRAM")] = None
    sasl_password: Annotated[
        str | None, Meta(description="the password, for PLAIN and SCRAM", extra=_SECRET)
    ] = None
    sasl_password_file: Annotated[
        str | None, Meta(description="a file that holds the password")
    ] = None
    oauth_token_file: Annotated[
        str | None, Meta(description="a file that holds the token, for OAUTHBEARER")
    ] = None
    oauth_provider: Annotated[
        str | None,
        Meta(
            description="a function that returns the token, for OAUTHBEARER",
            extra={"metavar": "MODULE:FUNCTION"},
        ),
    ] = None

    def __repr__(self) -> str:
        return f"KafkaOptions(bootstrap_servers={self.bootstrap_servers!r}, ...)"


def is_topic_name(name: str) -> bool:
    try:
        msgspec.convert(name, TopicName)
    except msgspec.ValidationError:
        return False
    return True


def client_arguments(options: KafkaOptions) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client. Raises `UsageError`.

    Files are read at each call, so a new connection picks up a rotated secret.
    """
    context = _tls_context(options)
    login = _login(options)
    transport = "SSL" if context else "PLAINTEXT"
    return {
        "bootstrap_servers": _servers(options.bootstrap_servers),
        "client_id": "toolwire",
        "request_timeout_ms": int(options.broker_timeout_seconds * 1000),
        "security_protocol": f"SASL_{transport}" if login else transport,
        "ssl_context": context,
        **login,
    }


def read_secret(setting: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"{setting}: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{setting}: {path} is not UTF-8 text") from None


def _secret(setting: str, value: str | None, path: str | None) -> str | None:
    if value is not None and path is not None:
        raise UsageError(f"set {setting} or {setting}_file, not both")
    return value if path is None else read_secret(f"{setting}_file", path)


def _servers(text: str) -> list[str]:
    servers = [server.strip() for server in text.split(",")]
    for server in servers:
        host, _, port = server.rpartition(":")
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise UsageError(f"bootstrap_servers: {server!r} is not HOST:PORT")
    return servers


def _tls_context(options: KafkaOptions) -> "SSLContext | None":
    if not (options.tls or options.tls_ca_file or options.tls_cert_file or options.tls_key_file):
        return None
    import ssl

    try:
        context = ssl.create_default_context(cafile=options.tls_ca_file)
    except OSError as error:
        raise UsageError(f"tls_ca_file: cannot use {options.tls_ca_file}: {error}") from None
    if options.tls_cert_file:
        password = _secret(
            "tls_key_password", options.tls_key_password, options.tls_key_password_file
        )
        try:
            # Without a password, OpenSSL would prompt for one and hang.
            context.load_cert_chain(options.tls_cert_file, options.tls_key_file, password or "")
        except OSError as error:
            raise UsageError(
                f"tls_cert_file: cannot use {options.tls_cert_file} with its key: {error}"
            ) from None
    elif options.tls_key_file:
        raise UsageError("tls_key_file needs tls_cert_file")
    return context


def _login(options: KafkaOptions) -> dict[str, Any]:
    mechanism = options.sasl_mechanism
    password = _secret("sasl_password", options.sasl_password, options.sasl_password_file)
    if mechanism is None:
        if password or options.sasl_username or options.oauth_provider or options.oauth_token_file:
            raise UsageError("credentials are set, but sasl_mechanism is not")
        return {}
    if mechanism == "OAUTHBEARER":
        from toolwire_workers.kafka.oauth import token_provider

        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": token_provider(options)}
    if not options.sasl_username or not password:
        raise UsageError(
            f"{mechanism} needs sasl_username, and sasl_password_file or TOOLWIRE_SASL_PASSWORD"
        )
    return {
        "sasl_mechanism": mechanism,
        "sasl_plain_username": options.sasl_username,
        "sasl_plain_password": password,
    }


def checked_options(kafka: str | KafkaOptions, topic: str) -> KafkaOptions:
    """What a `Publisher` or `Reader` is given, checked before it connects. Raises `ValueError`."""
    if not is_topic_name(topic):
        raise ValueError(f"{topic!r} is not a topic's name")
    options = KafkaOptions(bootstrap_servers=kafka) if isinstance(kafka, str) else kafka
    try:
        client_arguments(msgspec.convert(msgspec.structs.asdict(options), KafkaOptions))
    except (UsageError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None
    return options
