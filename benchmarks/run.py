"""Prints the tables of docs/benchmarks.md. Arguments name the benchmarks to run."""

import sys
import tempfile
from pathlib import Path

import ourselves
import peers
import scale
import shortcuts


def row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def wanted(name):
    return name in sys.argv[1:] or len(sys.argv) == 1


with tempfile.TemporaryDirectory() as scratch:
    row(["work", "respkit", "peer", "peer / respkit"])
    row(["---"] * 4)
    for benchmark in peers.ALL + ourselves.ALL + shortcuts.ALL:
        for work, ours, peer, theirs, unit in benchmark(Path(scratch)) if wanted(benchmark.__name__) else ():
            digits = 2 if ours < 100 else 0
            row([work, f"{ours:,.{digits}f} {unit}", f"{peer}: {theirs:,.{digits}f}", f"{theirs / ours:.2f}"])
    print()
    for cells in scale.table(Path(scratch)) if wanted("scale") else ():
        row(cells)
