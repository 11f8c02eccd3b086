import pytest


@pytest.fixture(scope="session")
def arm(tool):
    """The cross-compiler, with the emulator present too."""
    tool("qemu-system-arm")
    return tool("arm-none-eabi-gcc")
