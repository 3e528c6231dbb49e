import os

import pytest

os.environ["MPLBACKEND"] = "Agg"
pytest.register_assert_rewrite("tests.support", "tests.kinds", "tests.frame_checks")


@pytest.fixture(autouse=True)
def freeze_wall_clock(monkeypatch):
    from tests.support import NOW  # Must be imported after `register_assert_rewrite`.

    monkeypatch.setattr("streamprec.inputs.timestamp_checks.time_ns", lambda: NOW * 10**9)
