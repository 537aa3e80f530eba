"""Choosing the few facts that a model computes when it serves."""

from dataclasses import replace

import numpy as np

from amendflow.arrays import Nodes
from amendflow.config import TeacherSettings
from amendflow.model.facts import Recipe
from amendflow.preparation.candidates import candidates
from amendflow.preparation.examples import Examples, FactEncoding, draw_examples
from amendflow.preparation.prepared import Prepared
from amendflow.teachers.trees import gains

FACTS, FACTS_PER_LABEL, MAX_FACTS = 60, 6, 144
"""How many facts are kept by default. Each further label or class needs a few of its own."""
OWN_SHARE = 0.35
"""Up to this share of them are the node's own columns that would tell most if it had no edges."""
QUIETEST, QUIETEST_OWN = 0.05, 0.2
"""A fact's inputs are scaled by the root of its gain, and by no less than this."""
NODES_TO_RANK, NODES_TO_FIT = 12_000, 200_000
_CELLS_TO_FIT = 1_000_000


def choose_facts(
    data: Prepared, settings: TeacherSettings, rng: np.random.Generator
) -> tuple[Recipe, Examples, FactEncoding]:
    """The candidates that trees gain most from, with rows of them and their encoding."""
    every = candidates(data, settings.hops)
    examples = draw_examples(data, every, at_most(data.train, NODES_TO_RANK, rng), rng)
    gain = gains(data.target, examples.facts, data.graph.y[examples.nodes], rng)
    # Trees cannot split a few dozen rows, and a network can still learn from them.
    gain = gain / gain.max() if np.count_nonzero(gain) > 1 else np.ones(len(gain))
    usual = min(FACTS + FACTS_PER_LABEL * (len(data.target.told) - 1), MAX_FACTS)
    count = settings.facts or round(usual * settings.teacher_effort**0.3)
    ranked = np.argsort(-gain, kind="stable")
    first = np.flatnonzero(examples.own)
    if len(first) > OWN_SHARE * count:
        plain = slice(examples.plain)
        alone = gains(data.target, examples.facts[plain].take(first, 1), data.graph.y[examples.nodes[plain]], rng)
        first = first[np.argsort(-alone, kind="stable")[: int(OWN_SHARE * count)]]
    kept = list(dict.fromkeys([0, *first.tolist(), *ranked[gain[ranked] > 0].tolist()]))[: count + 1]
    recipe = every.keep(kept)
    if len(data.train) > NODES_TO_RANK:
        examples = draw_examples(data, recipe, at_most(data.train, nodes_to_fit(data), rng), rng)
    else:
        examples = replace(examples, recipe=recipe, facts=examples.facts.take(kept, 1))
    loudness = np.maximum(np.sqrt(gain[kept]), np.where(examples.own, QUIETEST_OWN, QUIETEST))
    return recipe, examples, FactEncoding.fit(examples.facts, loudness, examples.own)


def nodes_to_fit(data: Prepared) -> int:
    """The most nodes that a teacher on facts learns from. Each class or label needs trees of its own."""
    return min(NODES_TO_FIT, max(_CELLS_TO_FIT // data.target.width, 2 * NODES_TO_RANK))


def at_most(nodes: Nodes, count: int, rng: np.random.Generator) -> Nodes:
    """A sorted sample of `nodes`, or all of them."""
    return nodes if len(nodes) <= count else np.sort(rng.choice(nodes, count, replace=False))
