"""`python -m benchmarks [PART...]` prints the speed figures as a Markdown table. It needs Linux and an idle machine."""

import sys

import amendflow_flows  # noqa: F401 - turns telemetry off
from benchmarks import commands, growing, scale, serving, training, trees

PARTS = {
    part.__name__: part
    for part in (
        training.pipeline,
        serving.one_prediction,
        trees.against_trees,
        serving.many_rows,
        serving.http,
        serving.swap,
        commands.whole_command,
        commands.start_up,
        commands.overhead,
        commands.workers,
        scale.physics,
        growing.in_time,
        scale.products,
    )
}

if set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"Choose from: {' '.join(PARTS)}")
print("| What | amendflow | Baseline | Ratio |\n|---|---|---|---|")
for name in sys.argv[1:] or PARTS:
    for row in PARTS[name]():
        print(f"| {' | '.join(row)} |", flush=True)
