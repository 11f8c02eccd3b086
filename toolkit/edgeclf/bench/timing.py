"""What a benchmark reports, from what the runner prints."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from edgeclf.bench.events import Event
from edgeclf.errors import InputError
from edgeclf.graph.listing import Listing


@dataclass(frozen=True)
class Timing:
    """One file at one thread count.

    The percentiles are of single warm inferences, less `overhead_us`, the median of an empty model
    called the same way. `load_ms`, `first_us` and the memory come from a fresh process:
    `peak_bytes` is all of it, `added_bytes` what loading and running the model added. Both are None
    off Linux. `unsteady` says why the timing is not to be trusted, if so.
    """

    file: Path
    bytes: int
    gzip_bytes: int
    macs: int
    runtime: str
    cpu: str
    threads: int
    median_us: float
    p95_us: float
    p99_us: float
    overhead_us: float
    samples: int
    unsteady: str | None
    load_ms: float
    first_us: float
    peak_bytes: int | None
    added_bytes: int | None


def timings(listings: Sequence[Listing], events: Sequence[Event], where: str) -> tuple[Timing, ...]:
    """The results among `events`; a model that could not run `where` is an error."""
    names, found = {field.name for field in fields(Timing)}, []
    for event in events:
        listing = listings[event["file"]]
        if "error" in event:
            raise InputError(f"{listing.files[0]} cannot run {where}: {event['error']}")
        if "median_us" in event:
            content = b"".join(file.read_bytes() for file in listing.files)
            known = {"file": listing.files[0], "macs": listing.macs, "bytes": len(content)}
            values: Event = event | known | {"gzip_bytes": len(gzip.compress(content))}
            found.append(Timing(**{name: values[name] for name in names}))
    return tuple(found)
