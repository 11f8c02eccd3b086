"""Seeded damage to a file's bytes. `pytest --damage N` tries N times as many."""

import numpy as np


def damaged(content, count):
    """A fifth are cut short, and the rest have one byte changed."""
    random = np.random.default_rng(0)
    for attempt in range(count):
        # Most of a file's structure is at its start, and some at its end.
        place = int(len(content) * random.random() ** 3)
        place = len(content) - 1 - place if random.random() < 0.3 else place
        if attempt % 5:
            change = 1 << random.integers(8) if attempt % 2 else random.integers(1, 256)
            yield content[:place] + bytes([content[place] ^ change]) + content[place + 1 :]
        else:
            yield content[:place]
