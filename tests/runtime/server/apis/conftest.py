import pytest

from tests.runtime.server.apis.agent import agent_server


@pytest.fixture(scope="session")
def agent(tmp_path_factory):
    with agent_server(tmp_path_factory.mktemp("agent")) as server:
        yield server
