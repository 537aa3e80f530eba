"""All that differs between predicting classes, numbers and label sets. A new task is one file and one entry here."""

from typing import Annotated

from pydantic import Field

from amendflow.targets.classes import Classes
from amendflow.targets.label_sets import LabelSets
from amendflow.targets.numbers import Numbers

AnyTarget = Annotated[Classes | Numbers | LabelSets, Field(discriminator="task")]
