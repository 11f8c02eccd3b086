"""`python -m edgeclf.firmware.probe MODEL LIMIT` prints the least arena that TFLite Micro accepts.

The total that the interpreter reports is no substitute: it leaves out what loading needs.
"""

import os
import sys
from bisect import bisect_left


def main(model: str, limit: int) -> None:
    import resource

    from tflite_micro import runtime

    def loads(size: int) -> bool:
        child = os.fork()  # too small an arena crashes the interpreter
        if child == 0:
            try:
                runtime.Interpreter.from_file(model, arena_size=size)
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    runtime.Interpreter.from_file(model, arena_size=limit)
    print(16 * bisect_left(range(0, limit, 16), True, key=loads))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
