"""VQGraph (Yang et al. 2024): soft labels, and soft assignments to the teacher's codebook."""

from typing import Any

import torch
from torch import nn

from amendflow.nn.fit import Losses
from amendflow.nn.losses.logits import kl_loss
from amendflow.nn.losses.similarity import code_similarity
from amendflow.students.base import Batch, Method
from amendflow.students.student import Student

TEMPERATURE = 4.0


class VqGraph(Method):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._codes = torch.from_numpy(self.teacher_outputs.weights["codebook.codes"]).to(self.device)
        self.to_code_space = nn.Linear(self.config.hidden, self._codes.shape[1])

    def forward(self, student: Student, batch: Batch) -> Losses:
        z = student.embed(student.features(batch.x), None)
        pred = self.loss.mimic(self.teacher_logits(batch), student.classify(z))
        codes = kl_loss(
            code_similarity(self.teacher_embeddings(batch), self._codes),
            code_similarity(self.to_code_space(z), self._codes),
            TEMPERATURE,
        )
        # T² keeps a softened KL's gradient at the scale of a plain one.
        return {"total": pred + TEMPERATURE**2 * codes, "pred": pred, "codes": codes}
