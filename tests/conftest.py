import pytest
from hypothesis import HealthCheck, settings

from tests.support.gateway import APIS, Gateway
from tests.support.servers import llama, llama_with_tools, ollama  # noqa: F401
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(scope="session")
def shared_upstream():
    server = Upstream()
    yield server
    server.stop()


@pytest.fixture
def upstream(shared_upstream):
    listing = shared_upstream.listing
    yield shared_upstream
    shared_upstream.says("ok")
    shared_upstream.listing = listing
    shared_upstream.hung_up.clear()
    for seen in (shared_upstream.requests, shared_upstream.headers, shared_upstream.raw_requests):
        seen.clear()


@pytest.fixture(scope="session")
def gateway(shared_upstream, tmp_path_factory):
    """A gateway with no configuration, in front of `upstream`."""
    running = Gateway(tmp_path_factory.mktemp("gateway"), "--upstream", shared_upstream.url)
    yield running
    running.stop()


@pytest.fixture
def start(tmp_path):
    """Start a gateway with arguments of the test's own."""
    started = []

    def start(*arguments, **options):
        started.append(Gateway(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.stop()
