"""Timing and tables, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence


def best_time(work: Callable[[], object], budget: float = 2.0, most: int = 200) -> float:
    """The shortest of as many runs as fit in `budget` seconds, since noise only ever adds time."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f} ms"
