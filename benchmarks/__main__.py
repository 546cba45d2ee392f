"""Run workloads, each in a process of its own, and print Markdown tables.

python -m benchmarks                  every workload
python -m benchmarks exact hmm        some of them
python -m benchmarks --write          also put the tables in docs/benchmarks.md
python -m benchmarks --only alarm exact    a workload's `run(only)` may skip other cases
"""

import argparse
import importlib
import inspect
import multiprocessing
import os
import pkgutil
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Figure, Speed

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
SPEED = "workload|beliefnet|first call|fastest peer|ratio|target|peak MB, ours / peer's|notes"
FIGURE = "measure|beliefnet|reference|met"


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def line(row: Speed | Figure) -> str:
    if isinstance(row, Figure):
        cells = [row.name, row.ours, row.reference, {True: "yes", False: "**no**"}.get(row.met, "")]
        return f"| {' | '.join(cells)} |"
    peer, ratio, target, memory, notes = "", "", "", f"{row.ours.peak_mb:.0f}", [row.note]
    if row.peers:
        (name, best), *others = sorted(row.peers.items(), key=lambda item: item[1].seconds)
        times = best.seconds / row.ours.seconds
        peer, ratio = f"{name} {duration(best.seconds)}", f"{times:,.{int(times < 100)}f}x"
        wanted = row.target or 2
        target = f"{wanted:.3g}x" + (" **missed**" if times < wanted else "")
        memory += f" / {best.peak_mb:.0f}"
        notes += [f"{other} {duration(timing.seconds)}" for other, timing in others]
    first = duration(row.ours.first) if row.ours.first else ""
    cells = [row.name, duration(row.ours.seconds), first, peer, ratio, target, memory]
    return f"| {' | '.join([*cells, '; '.join(filter(None, notes))])} |"


def section(name: str, only: str) -> str:
    module = importlib.import_module(f"benchmarks.workloads.{name}")
    tables: dict[str, list[str]] = {SPEED: [], FIGURE: []}
    for row in module.run(only):
        print(line(row), file=sys.stderr, flush=True)
        tables[SPEED if isinstance(row, Speed) else FIGURE].append(line(row))
    title, _, method = inspect.cleandoc(module.__doc__).partition("\n")
    parts = [f"## {title.rstrip('.')}", f"`python -m benchmarks {name}`. {method.strip()}"]
    for head, lines in tables.items():
        names = head.split("|")
        if lines:
            parts.append("\n".join([f"| {' | '.join(names)} |", "|---" * len(names) + "|", *lines]))
    return "\n\n".join(parts) + "\n\n"


def write(name: str, text: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    old = re.search(rf"^## .*\n\n`python -m benchmarks {name}`(?s:.*?)(?=^## |\Z)", page, re.M)
    PAGE.write_text(page.replace(old[0], text) if old else page + text, encoding="utf-8")


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"workloads: {', '.join(known)}")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--only", default="")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    os.environ["BELIEFNET_COMPILE"] = "1"  # a warm-up must leave machine code, however small
    job = importlib.import_module("benchmarks.__main__").section  # importable by a spawned child
    for name in options.names or known:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text = pool.submit(job, name, options.only).result()
        if options.write:
            write(name, text)
        print(text, flush=True)


if __name__ == "__main__":
    main()
