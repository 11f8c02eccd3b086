"""A first try in a child process, since a damaged model can crash or hang a native runtime."""

import faulthandler
import os
import signal
import sys
import warnings
from collections.abc import Callable

from edgeclf.errors import InputError

SECONDS = 60


def rehearse(name: str, action: Callable[[], object]) -> None:
    """Refuse the file `name` if `action` kills a process. Exceptions are left to the real call.

    Only Linux can fork safely; elsewhere this does nothing.
    """
    if sys.platform != "linux":
        return
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(SECONDS)
            action()
        finally:
            os._exit(0)
    if os.waitpid(child, 0)[1]:
        raise InputError(f"{name} is damaged: it crashes or hangs the runtime.")
