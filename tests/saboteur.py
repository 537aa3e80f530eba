"""The real `amend` command, with a fault in one stage: `python saboteur.py FAULT STAGE CALL ARGUMENTS...`

On that call of the stage, `pause` makes the file `paused` and works until the file `resume` appears, and `nan`
gives the student a learning rate that no loss survives.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from amendflow_cli.main import main
from amendflow_flows import tasks

fault, name, call = sys.argv[1:4]
del sys.argv[1:4]
stage, calls = getattr(tasks, name), itertools.count(1)


def sabotaged(*arguments):
    if next(calls) != int(call):
        return stage(*arguments)
    if fault == "nan":
        data, teacher_outputs, config, observer = arguments
        return stage(data, teacher_outputs, config.replace(lr=1e30), observer)
    Path("paused").touch()
    while not Path("resume").exists():
        np.ones(100_000).sum()
    return stage(*arguments)


setattr(tasks, name, sabotaged)
main()
