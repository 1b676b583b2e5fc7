"""Whole commands on the built-in models: time on the clock, and peak memory."""

from collections.abc import Iterator

from scripts.bench.processes import BARE, command_cost

COMMANDS: tuple[list[str], ...] = ([], ["model=tumor"], ["model=gene"], ["model=sir"], ["model=amino_acid"])


def run() -> Iterator[str]:
    for command in COMMANDS:
        whole = command_cost(command)
        bare = command_cost([*command, *BARE])
        yield (
            f"{' '.join(['pinnbio', *command])}: {whole.seconds:.1f} s, {whole.gigabytes:.2f} GB; "
            f"{bare.seconds:.1f} s with {' '.join(BARE)}"
        )
