"""The real `amend` command, with a fault in one stage: `python saboteur.py FAULT STAGE CALL ARGUMENTS...`

On that call of the stage, `pause` makes the file `paused` and works until the file `resume` appears, and `nan`
gives the student a learning rate that no loss survives.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from amendflow import pipeline
from amendflow.config import Config
from amendflow_cli.main import main

fault, name, call = sys.argv[1:4]
del sys.argv[1:4]
name = {"teach": "train_teacher", "distil": "train_student"}.get(name, name)
stage, calls = getattr(pipeline, name), itertools.count(1)


def sabotaged(*arguments, **keywords):
    if next(calls) != int(call):
        return stage(*arguments, **keywords)
    if fault == "nan":
        return stage(*(one.replace(lr=1e30) if isinstance(one, Config) else one for one in arguments), **keywords)
    Path("paused").touch()
    while not Path("resume").exists():
        np.ones(100_000).sum()
    return stage(*arguments, **keywords)


setattr(pipeline, name, sabotaged)
main()
