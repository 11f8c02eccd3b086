"""Size, latency and memory: here, over SSH, and in the emulator."""
