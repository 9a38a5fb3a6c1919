from contextlib import ExitStack

import pytest

from analysis.stand_in import serving
from tests.stand_ins import StandIn, honest


@pytest.fixture
def serve():
    def started(answer=honest):
        server = StandIn(answer)
        server.url = stack.enter_context(serving(server))
        return server

    with ExitStack() as stack:
        yield started
