import signal

import pytest
from hypothesis import settings

from tests.support.servers import ObjectStore, Postgres
from tests.support.service import Process, Service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def shared_compile_cache(tmp_path_factory):
    """So that only the first worker pays for compiling."""
    Process.defaults["compile_cache_dir"] = tmp_path_factory.mktemp("compiled")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real service with its worker, shared by all tests: give models names of their own."""
    with Service(tmp_path_factory.mktemp("service") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def api(service):
    return service.api


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def object_store():
    with ObjectStore() as server:
        yield server
