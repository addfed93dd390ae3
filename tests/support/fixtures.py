import pytest

from tests.support.gateways import running_worker
from tests.support.providers import Provider
from tests.support.sdk_streams import Clients
from toolwire_workers.gateway import Publisher


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(params=["sync", "async"])
async def clients(request, provider):
    clients = Clients(provider.url, is_async=request.param == "async")
    async with clients.closing:
        yield clients


@pytest.fixture(scope="session")
def served(kafka):
    """Topics on which a worker runs."""
    with running_worker(kafka, "--strict") as topics:
        yield topics


@pytest.fixture(scope="session")
def publisher(kafka, served):
    with Publisher(kafka, served.input) as publisher:
        yield publisher
