"""Boosted trees on a node's columns and neighbour facts: a teacher, the rival to beat, and the judge of facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
import torch

from amendflow.arrays import Array, Floats, Nodes
from amendflow.config import TeacherSettings
from amendflow.targets.base import Target

MAX_ROUNDS, MAX_TREES = 600, 2400
"""Each class or label takes a tree in every round, so many of them get few rounds."""
_ENOUGH_ROUNDS, _MIN_ROUNDS = 150, 10
_PATIENCE = 25
_MANY_ROWS = 40_000
_TREES_TO_RANK = 80
"""For one output. Ranking facts needs far fewer trees than predicting does."""


@dataclass(frozen=True, eq=False)
class Trees:
    """One booster for each of the target's `tree_jobs`."""

    target: Target
    boosters: list[lightgbm.Booster]

    @classmethod
    def fit(
        cls,
        target: Target,
        train: tuple[Floats, Array],
        valid: tuple[Floats, Array] | None,
        rounds: Sequence[int] | None,
        settings: dict[str, Any],
    ) -> Self:
        """On facts and labels: for that many `rounds` of each booster, or as long as the `valid` rows gain."""
        shared = {"verbose": -1, "num_threads": torch.get_num_threads(), "force_col_wise": True, "deterministic": True}
        jobs, checks = target.tree_jobs(train[1]), target.tree_jobs(valid[1]) if valid else []
        rows = lightgbm.Dataset(train[0], params=shared | settings).construct()
        held_out = [rows.create_valid(valid[0], params=shared | settings).construct()] if valid else []
        boosters = []
        for place, (objective, y) in enumerate(jobs):
            for dataset in held_out:
                dataset.set_label(checks[place][1])
            stop = [lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)] if held_out else []
            limit = rounds[place] if rounds else most_rounds(target)
            boosters.append(
                lightgbm.train(shared | settings | objective, rows.set_label(y), limit, held_out, callbacks=[*stop])
            )
        return cls(target, boosters)

    @property
    def rounds(self) -> list[int]:
        return [max(booster.current_iteration(), 1) for booster in self.boosters]

    def mean(self, facts: Floats, nodes: Nodes) -> Floats:
        """The expected label vectors."""
        found = [booster.predict(facts, num_threads=torch.get_num_threads()) for booster in self.boosters]
        return self.target.from_trees(np.column_stack(found).astype(np.float32))

    def weights(self) -> dict[str, Array]:
        """LightGBM's text of each booster, as bytes."""
        texts = (booster.model_to_string().encode() for booster in self.boosters)
        return {f"booster{place}": np.frombuffer(text, np.uint8) for place, text in enumerate(texts)}


def most_rounds(target: Target) -> int:
    return min(max(MAX_TREES // target.width, _MIN_ROUNDS), MAX_ROUNDS)


def tree_settings(settings: TeacherSettings, target: Target, rows: int, rng: np.random.Generator) -> dict[str, Any]:
    """Under LightGBM's names. Steps are longer where `rows` are many, or rounds few."""
    longer = max(max(rows / _MANY_ROWS, 1) ** 0.5, _ENOUGH_ROUNDS / most_rounds(target))
    return {
        "learning_rate": min(settings.tree_rate * longer, max(settings.tree_rate, 0.3)),
        "num_leaves": settings.tree_leaves,
        "min_data_in_leaf": settings.tree_min_rows,
        "feature_fraction": settings.tree_columns,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "lambda_l2": 5,
        "max_bin": 127,
        "seed": int(rng.integers(2**31)),
    }


def gains(target: Target, facts: Floats, y: Array, rng: np.random.Generator) -> Floats:
    """How much of the loss each fact takes away in a quick, coarse fit."""
    settings = tree_settings(TeacherSettings(tree_rate=0.12, tree_leaves=15), target, len(facts), rng) | {
        "max_bin": 31,
        "bagging_fraction": 0.6,
    }
    rounds = max(round(_TREES_TO_RANK / len(target.told) ** 0.5), 10)
    trees = Trees.fit(target, (facts, y), None, [rounds] * target.width, settings)
    found = np.array([booster.feature_importance("gain") for booster in trees.boosters])
    # A rare label counts as much as a common one, as it does in the mean over labels that is scored.
    return np.asarray((found / np.maximum(found.sum(axis=1, keepdims=True), 1e-12)).sum(axis=0))
