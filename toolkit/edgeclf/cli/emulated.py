"""The cost on an emulated microcontroller, as text."""

from typing import TYPE_CHECKING

import click

from edgeclf.cli.output import print_table

if TYPE_CHECKING:
    from edgeclf.bench.emulator import EmulatedCost


def print_emulated(cost: "EmulatedCost") -> None:
    click.echo(f"{cost.file}\non an emulated {cost.target}, built with {cost.compiler}\n")
    rows = [
        (" + ".join(step.operators), "×".join(map(str, step.shape)), step.macs, step.instructions)
        for step in cost.steps
    ]
    print_table(
        ("Layers", "Output", "MACs", "Instructions", "per MAC"),
        [
            (layers, shape, f"{macs:,}", f"{count:,}", f"{count / macs:.2f}" if macs else "")
            for layers, shape, macs, count in [*rows, ("Total", "", cost.macs, cost.instructions)]
        ],
        text_columns=2,
    )
    flash, ram = cost.code_bytes + cost.weight_bytes, cost.arena_bytes + cost.stack_bytes
    click.echo(
        f"\nFlash  {flash:,} bytes: code {cost.code_bytes:,}, weights {cost.weight_bytes:,}\n"
        f"RAM    {ram:,} bytes: arena {cost.arena_bytes:,}, stack {cost.stack_bytes:,}\n"
        "Emulated in QEMU. Instructions are not cycles: loads and slow flash cost more."
    )
