import pytest

from event_log.log import EventLog
from tests.event_log.shop import Shop


@pytest.fixture
def log(tmp_path):
    return EventLog(tmp_path / "log")


@pytest.fixture
def shop(log, tmp_path):
    return Shop(log, tmp_path)
