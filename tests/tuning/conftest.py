import pytest

from kerngen.tuning import tuner


@pytest.fixture
def any_device(monkeypatch):
    """The emulator's times are the host's, which is enough to tell a long loop from a short one."""
    monkeypatch.setattr(tuner, "require_gpu", lambda device: None)
