"""Measure everything, or the named topics: python -m benchmarks SHARED [TOPIC ...]"""

import subprocess
import sys

TOPICS = (
    "compression",
    "recipes",
    "repair",
    "commands",
    "faults",
    "damage",
    "firmware",
    "gate",
    "bench",
    "data",
    "report",
    "store",
)

if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(TOPICS):
    sys.exit(f"{__doc__}\nTopics: {', '.join(TOPICS)}")
for topic in sys.argv[2:] or TOPICS:
    print(f"\n== {topic}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{topic}", sys.argv[1]], check=True)
