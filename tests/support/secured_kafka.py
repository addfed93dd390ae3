"""A broker with TLS, every SASL mechanism, and ACLs that deny whatever they do not allow."""

import base64
import json
import time
from contextlib import contextmanager

import trustme
from aiokafka import AIOKafkaClient
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives import serialization

from devtools.broker import HOST, LocalBroker

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"

RESOURCES = {"Topic": 2, "Group": 3, "TransactionalId": 5}
PATTERNS = {"literal": 3, "prefixed": 4}
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Alter": 7, "DescribeConfigs": 10}
ALLOW = 3


def unsigned_token(subject="admin", seconds=600):
    """What Kafka's built-in OAUTHBEARER validator accepts, for `seconds` from now."""
    now = int(time.time())
    parts = ({"alg": "none"}, {"sub": subject, "iat": now - 900, "exp": now + seconds})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return ".".join(part.decode().rstrip("=") for part in encoded) + "."


async def token_with_extensions():
    return unsigned_token(), {"cluster": "test"}


def token_with_expiry():
    """As the signer for Amazon MSK gives it: in milliseconds."""
    return unsigned_token(), int(time.time() + 600) * 1000


def token_with_mistaken_expiry():
    return unsigned_token(), int(time.time() - 3600) * 1000


def short_lived_token():
    return unsigned_token(seconds=4)


def failing_provider():
    raise RuntimeError(f"the server refused {PASSWORD}")


def _pkcs8(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption = (
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption()
    )
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


@contextmanager
def secured_broker(folder):
    """Leaves ca.pem, client.pem, client.key and password in `folder`. The user `limited` has no
    rights to begin with; `admin`, the client certificate and the plain listener have all."""
    authority = trustme.CA()
    server = authority.issue_cert(HOST)
    client = authority.issue_cert("client.test", common_name="admin")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "server.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(_pkcs8(client, KEY_PASSWORD))
    (folder / "password").write_text(PASSWORD + "\n")
    modules = "org.apache.kafka.common.security"
    logins = {
        "plain": f'plain.PlainLoginModule required user_admin="{PASSWORD}"',
        "scram-sha-256": "scram.ScramLoginModule required",
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker"',
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([a-z]+).*$/$1/",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        # Without this, a connection outlives its token.
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
        "auto.create.topics.enable": "false",
    }
    for mechanism, login in logins.items():
        properties[f"listener.name.sasl_ssl.{mechanism}.sasl.jaas.config"] = f"{modules}.{login};"
    users = [
        f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={PASSWORD}]"
        for bits in (256, 512)
        for name in ("admin", "limited")
    ]
    with LocalBroker(None, ("SSL", "SASL_SSL"), properties, users) as broker:
        yield broker


async def allow(address, user, rights):
    """Each right is a kind of resource, its name, `literal` or `prefixed`, and an operation."""
    client = AIOKafkaClient(bootstrap_servers=address)
    await client.bootstrap()
    try:
        for kind, name, pattern, operation in rights:
            resource = (RESOURCES[kind], name, PATTERNS[pattern])
            request = CreateAclsRequest(
                *resource, f"User:{user}", "*", OPERATIONS[operation], ALLOW
            )
            response = await client.send(client.get_random_node(), request)
            assert response.creation_responses[0][0] == 0
    finally:
        await client.close()
