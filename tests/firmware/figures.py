"""TFLite Micro and CMSIS-NN on the shared models.

These were measured once, outside this project, with the compiler and the emulator that it uses:
gcc 12.2 and QEMU 7.2, on a Cortex-M4. CMSIS-NN's count is the best of 11 builds.
"""

from typing import NamedTuple


class Earlier(NamedTuple):
    reference: int
    cmsis_nn: int
    code_bytes: int
    arena_bytes: int
    conv_feeds_pool: bool


EARLIER = {
    "fashion-strided": Earlier(4_991_173, 942_411, 36_768, 6_180, False),
    "fashion-slim": Earlier(8_745_842, 1_725_167, 39_520, 15_524, True),
    "fashion-cnn.stock": Earlier(30_413_894, 6_238_436, 45_952, 30_308, True),
    "resnet8": Earlier(107_327_032, 28_377_061, 50_848, 54_996, False),
}
