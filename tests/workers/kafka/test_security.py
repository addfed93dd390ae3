"""TLS, SASL and ACLs, against a real broker that demands them."""

import asyncio
import re
import time
from datetime import datetime

import pytest

from devtools.cluster import create_topics, read_committed, wait_caught_up
from devtools.demo import LOG
from devtools.traffic import payment
from tests.support import ROOT
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import eventually, on_topic, produce, toolwire, verdicts
from tests.support.offline import python_path
from tests.support.provider_replies import Reply, anthropic_events
from tests.support.secured_kafka import (
    KEY_PASSWORD,
    PASSWORD,
    allow,
    secured_broker,
    unsigned_token,
)
from toolwire_workers.errors import BrokerError, UsageError
from toolwire_workers.gateway import Publisher
from toolwire_workers.kafka.client import LATEST, connect
from toolwire_workers.kafka.oauth import TokenProvider
from toolwire_workers.kafka.options import KafkaOptions, client_arguments
from toolwire_workers.publish import publish_files

PROVIDERS = "tests.support.secured_kafka"

pytestmark = pytest.mark.xdist_group("secured broker")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="module")
def broker(folder):
    with broker_or_skip(secured_broker(folder)) as running:
        (folder / "token").write_text(unsigned_token())
        (folder / "expired").write_text(unsigned_token(seconds=-60))
        yield running


def variables(folder, **settings):
    settings = {"tls_ca_file": "ca.pem", **settings}
    return {"PYTHONPATH": python_path(ROOT)} | {
        f"TOOLWIRE_{name.upper()}": str(folder / value) if name.endswith("_file") else value
        for name, value in settings.items()
        if value is not None
    }


def login(mechanism="SCRAM-SHA-512", user="admin", **password):
    password = password or {"sasl_password_file": "password"}
    return {"sasl_mechanism": mechanism, "sasl_username": user, **password}


def oauth(**source):
    return {"sasl_mechanism": "OAUTHBEARER", **source}


CERTIFICATE = {
    "tls_cert_file": "client.pem",
    "tls_key_file": "client.key",
    "tls_key_password": KEY_PASSWORD,
}
LOGINS = {
    "client certificate": ("SSL", CERTIFICATE),
    "PLAIN": ("SASL_SSL", login("PLAIN", sasl_password=PASSWORD)),
    "SCRAM-SHA-256": ("SASL_SSL", login("SCRAM-SHA-256", sasl_password=PASSWORD)),
    "SCRAM-SHA-512": ("SASL_SSL", login()),
    "token file": ("SASL_SSL", oauth(oauth_token_file="token")),
    "token function": ("SASL_SSL", oauth(oauth_provider=f"{PROVIDERS}:token_with_extensions")),
    "token and expiry": ("SASL_SSL", oauth(oauth_provider=f"{PROVIDERS}:token_with_expiry")),
}
EXPIRED = "the OAuth token expired"
RETRIED = (
    "client certificate",
    "TLS and SASL settings",
    "the token provider raised RuntimeError",
    EXPIRED,
)
MISTAKES = {
    "wrong password": ("SASL_SSL", login(sasl_password=PASSWORD + "!"), "Authentication failed"),
    "unknown authority": ("SASL_SSL", {**login(), "tls_ca_file": None, "tls": "1"}, "certificate"),
    "no client certificate": ("SSL", {}, "client certificate"),
    "no TLS": ("SSL", {"tls_ca_file": None}, "TLS and SASL settings"),
    "no login": ("SASL_SSL", {}, "TLS and SASL settings"),
    "no rights": ("SASL_SSL", login(user="limited"), "TopicAuthorizationFailed"),
    "expired token": ("SASL_SSL", oauth(oauth_token_file="expired"), EXPIRED),
    "failing provider": (
        "SASL_SSL",
        oauth(oauth_provider=f"{PROVIDERS}:failing_provider"),
        "the token provider raised RuntimeError",
    ),
}


@pytest.mark.kafka
@pytest.mark.parametrize(("listener", "settings"), LOGINS.values(), ids=LOGINS)
async def test_each_way_of_logging_in(broker, folder, start_worker, listener, settings):
    topics, env = await create_topics(broker.address), variables(folder, **settings)
    worker = start_worker(broker.addresses[listener], topics, "--log-level", "debug", env=env)
    await produce(broker.address, topics.input, "s", payment("s"))
    worker.wait_ready()
    assert await verdicts(broker.address, topics, 1) == [("s", "ok")]
    assert worker.stop() == 0
    assert not any(secret in worker.log for secret in (PASSWORD, KEY_PASSWORD, "eyJ"))


@pytest.mark.kafka
@pytest.mark.parametrize(("listener", "settings", "cause"), MISTAKES.values(), ids=MISTAKES)
async def test_a_mistake_gets_one_line(broker, folder, start_worker, listener, settings, cause):
    topics = await create_topics(broker.address)
    # A refusal ends the worker at once, but other failures are tried until the timeout.
    flags = ("--broker-timeout-seconds", "4") if cause in RETRIED else ()
    env = variables(folder, **settings)
    worker = start_worker(broker.addresses[listener], topics, *flags, env=env)
    assert worker.process.wait(60) == 1
    (line,) = worker.log.splitlines()
    assert cause in line and PASSWORD not in line


def options_for(broker, folder, **settings):
    return KafkaOptions(
        bootstrap_servers=broker.addresses["SASL_SSL"],
        tls_ca_file=str(folder / "ca.pem"),
        **settings,
    )


@pytest.mark.kafka
async def test_the_broker_says_whether_a_token_is_good(broker, folder):
    mistaken = oauth(oauth_provider=f"{PROVIDERS}:token_with_mistaken_expiry")
    async with connect(options_for(broker, folder, **mistaken)) as cluster:
        assert await cluster.find_topic("missing") is None
    no_token = oauth(oauth_token_file=str(folder / "password"))
    with pytest.raises(BrokerError, match="has not accepted the OAuth token"):
        async with connect(options_for(broker, folder, **no_token)):
            pass


@pytest.mark.parametrize("per_second", [1, 1.0, 1000])
async def test_an_expiry_may_be_in_seconds_or_milliseconds(per_second):
    now = int(time.time())
    old = TokenProvider(lambda: ("opaque", (now - 100) * per_second))
    good = TokenProvider(lambda: ("opaque", (now + 100) * per_second))
    assert await old.token() == await good.token() == "opaque"
    expiry = datetime.fromisoformat(old.refusal().removeprefix(f"{EXPIRED} at "))
    assert expiry.timestamp() == now - 100
    assert EXPIRED not in good.refusal()


@pytest.mark.kafka
async def test_a_worker_outlives_its_tokens(broker, folder, start_worker):
    topics = await create_topics(broker.address)
    env = variables(folder, **oauth(oauth_provider=f"{PROVIDERS}:short_lived_token"))
    worker = start_worker(broker.addresses["SASL_SSL"], topics, env=env)
    await produce(broker.address, topics.input, "s", payment("s")[:4])
    await wait_caught_up(broker.address, topics)
    await asyncio.sleep(4)
    await produce(broker.address, topics.input, "s", payment("s")[4:])
    assert await verdicts(broker.address, topics, 1) == [("s", "ok")]
    assert worker.stop() == 0


@pytest.mark.kafka
async def test_a_token_that_expires_in_use_is_named_until_it_is_replaced(
    broker, folder, tmp_path, start_worker, caplog
):
    topics, token = await create_topics(broker.address), tmp_path / "token"
    settings = oauth(oauth_token_file=str(token))
    expiring = tmp_path / "next"

    def issue(seconds):
        expiring.write_text(unsigned_token(seconds=seconds))
        expiring.replace(token)

    def publish():
        with publisher.open() as stream:
            for event in anthropic_events(Reply([("pay", '{"cents":1}')])):
                stream.send(event)
        return stream.id

    async def keep_issuing():
        while True:
            issue(4)
            await asyncio.sleep(0.5)

    issue(4)
    issuing = asyncio.create_task(keep_issuing())
    flags, env = ("--broker-timeout-seconds", "4"), variables(folder, **settings)
    worker = start_worker(broker.addresses["SASL_SSL"], topics, *flags, env=env)
    options = options_for(broker, folder, broker_timeout_seconds=4, **settings)
    async with Publisher(options, topics.input, max_delay_seconds=120) as publisher:
        before = publish()
        assert await verdicts(broker.address, topics, 1) == [(before, "ok")]
        issuing.cancel()
        await asyncio.to_thread(eventually, lambda: EXPIRED in worker.log)
        during = publish()
        await asyncio.to_thread(eventually, lambda: EXPIRED in caplog.text)
        issue(600)
        assert await verdicts(broker.address, topics, 2) == sorted([(before, "ok"), (during, "ok")])
    assert publisher.counts.lost == 0
    assert "eyJ" not in worker.log + caplog.text


@pytest.mark.kafka
async def test_a_command_that_outlives_its_token_says_so(broker, folder, tmp_path):
    topic, token = (await create_topics(broker.address)).input, tmp_path / "token"
    token.write_text(unsigned_token(seconds=4))
    settings = oauth(oauth_token_file=str(token))
    options = options_for(broker, folder, broker_timeout_seconds=2, **settings)

    def slowly():
        for _ in range(40):
            yield str(LOG)
            time.sleep(0.5)

    async def keep_asking():
        async with connect(options) as cluster:
            for _ in range(40):
                await cluster.offset_at(topic, 0, LATEST)
                await asyncio.sleep(0.5)

    publishing = asyncio.to_thread(publish_files, options, topic, slowly(), None, "")
    errors = await asyncio.gather(publishing, keep_asking(), return_exceptions=True)
    assert re.match(f"cannot write to topic .*: {EXPIRED} at 2", str(errors[0]))
    assert re.match(f"cannot list the offsets .*: {EXPIRED} at 2", str(errors[1]))


def documented_rights(topics):
    names = {"INPUT": topics.input, "OUTPUT": topics.output, "DEAD": topics.dead}
    names["GROUP"] = topics.group
    rows = re.findall(
        r"\| (\w+) \| `(.+)` \| (literal|prefixed) \| (.+) \|",
        (ROOT / "docs" / "security.md").read_text(),
    )
    return [
        (kind, re.sub("[A-Z]+", lambda word: names[word[0]], name), pattern, operation)
        for kind, name, pattern, operations in rows
        for operation in operations.split(", ")
    ]


@pytest.mark.kafka
async def test_the_documented_acls_are_enough(broker, folder, start_worker):
    topics, address = await create_topics(broker.address), broker.addresses["SASL_SSL"]
    env = variables(folder, **login(user="limited"))
    *rights, transactions = documented_rights(topics)
    await allow(broker.address, "limited", rights)
    refused = start_worker(address, topics, env=env)
    assert refused.process.wait(60) == 1
    assert f"toolwire:{topics.group}:" in refused.log.splitlines()[-1]

    await allow(broker.address, "limited", [transactions])
    await produce(broker.address, topics.input, "s", [*payment("s")[:4]])
    await produce(broker.address, topics.input, None, [b"garbage"])
    first = start_worker(address, topics, env=env)
    await wait_caught_up(broker.address, topics)
    assert first.stop() == 0
    await produce(broker.address, topics.input, "s", payment("s")[4:])
    start_worker(address, topics, env=env)
    assert await verdicts(broker.address, topics, 1) == [("s", "ok")]
    assert len(await read_committed(broker.address, topics.dead)) == 1

    assert toolwire("publish", LOG, *on_topic(address, topics.dead), env=env).returncode == 0
    assert toolwire("record", *on_topic(address, topics.input), env=env).stdout.count(b"\n") == 9


@pytest.mark.kafka
def test_publish_names_a_topic_that_the_broker_will_not_create(broker):
    where = on_topic(broker.address, "missing")
    result = toolwire("publish", LOG, *where, "--broker-timeout-seconds", "4")
    assert (result.returncode, result.stderr) == (1, b"toolwire: topic missing does not exist\n")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sasl_username": "a", "sasl_password": "b"}, "sasl_mechanism is not"),
        ({"sasl_mechanism": "PLAIN", "sasl_username": "a"}, "needs sasl_username, and"),
        (login(sasl_password="a", sasl_password_file="b"), "not both"),
        (login(sasl_password_file="/no/such/file"), "cannot read /no/such/file"),
        ({"tls_ca_file": __file__}, "tls_ca_file: cannot use"),
        ({"tls_key_file": __file__}, "needs tls_cert_file"),
        (oauth(), "needs one of"),
        (oauth(oauth_provider="no_such_module:token"), "cannot load"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, message):
    with pytest.raises(UsageError, match=message):
        client_arguments(KafkaOptions(bootstrap_servers="127.0.0.1:1", **settings))


def test_options_do_not_show_their_secrets():
    options = KafkaOptions(bootstrap_servers="127.0.0.1:1", sasl_password=PASSWORD)
    assert PASSWORD not in f"{options} {options!r}"
