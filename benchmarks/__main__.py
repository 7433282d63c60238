"""Runs the benchmarks one after another, each in a process of its own: [NAME…] [--quick]."""

import os
import subprocess
import sys

BENCHMARKS = ("fit", "jobs", "tables", "formulas", "scoring", "ingest", "report", "serving", "memory")

flags = [word for word in sys.argv[1:] if word.startswith("--")]
# A variable that pins OpenBLAS to an older processor's kernels would slow the peers.
environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
for name in [word for word in sys.argv[1:] if word not in flags] or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags], env=environment, check=True)
