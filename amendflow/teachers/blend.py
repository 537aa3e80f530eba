"""Teaching on neighbour facts: choose the facts, fit each member on them, and blend the members."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from amendflow.arrays import Array, Floats, Nodes, under
from amendflow.config import TeacherSettings
from amendflow.graph.graph import Role
from amendflow.nn.fit import Curve
from amendflow.observer import Observer, Renamed
from amendflow.preparation.examples import (
    draw_examples,
    fact_store,
    labels_before,
    served_facts,
)
from amendflow.preparation.prepared import Prepared
from amendflow.teachers.fact_choice import at_most, choose_facts, nodes_to_fit
from amendflow.teachers.fact_network import FactNetwork
from amendflow.teachers.outputs import Choices, Lessons, TeacherOutputs
from amendflow.teachers.saved import saved_blend, saved_network
from amendflow.teachers.trees import Trees, tree_settings

MADE_UP, SWAPPED = 2.0, 0.33
"""For each real row the student gets that many made-up ones, in which this share of the facts is another row's."""
MORE_ROUNDS = 1.2
"""A refit has more rows, which bear more trees."""
FREEDOMS = (1.0, 3.0, 0.4, 1.7)
"""Graphs differ in how much fitting they bear, so an ensemble's members of one kind take these in turn."""
_MIN_MADE_UP, _MAX_MADE_UP = 10_000, 100_000
_BLEND_STEPS = 4

Member = Callable[[Floats, Nodes], Floats]
"""From rows of facts and their nodes to expected label vectors."""


class Blend:
    """Chooses its facts when it is made. Members are added one by one."""

    def __init__(
        self, data: Prepared, settings: TeacherSettings, rng: np.random.Generator, earlier: Choices | None
    ) -> None:
        """Where no validation nodes are left, the `earlier` choices stand."""
        self._data, self._settings, self._rng, self._earlier = data, settings, rng, earlier
        self.recipe, self._examples, self._encoding = choose_facts(data, settings, rng)
        self._served = {role: served_facts(data, self.recipe, role) for role in (Role.VALID, Role.TEST) if not earlier}
        self._members: dict[str, Member] = {}
        self._weights: dict[str, Array] = {}
        self._rounds: list[list[int]] = []
        self._curve: Curve = []

    def add_trees(self, settings: TeacherSettings) -> None:
        data, examples, valid, rounds = self._data, self._examples, None, None
        if self._earlier:
            rounds = [round(MORE_ROUNDS * count) for count in self._earlier.rounds[len(self._rounds)]]
        else:
            valid = self._served[Role.VALID], data.graph.y[data.validation]
        train = examples.facts, data.graph.y[examples.nodes]
        # Every second member cuts at random, so that members err in different ways.
        given = tree_settings(settings, data.target, len(examples.nodes), self._rng) | {
            "extra_trees": len(self._rounds) % 2 == 1
        }
        trees = Trees.fit(data.target, train, valid, rounds, given)
        self._rounds.append(trees.rounds)
        self._add("trees", trees.mean, trees.weights())

    def add_network(self, settings: TeacherSettings, observer: Observer) -> None:
        inputs, earlier = self._encoding.inputs(self._examples.facts), len(self._named("network"))
        network = FactNetwork(self._data, self._encoding, inputs, settings)
        observer = Renamed(observer, f"{earlier + 1}-network") if earlier else observer
        self._curve += network.learn(self._examples, inputs, self._served.get(Role.VALID), self._rng, observer)
        self._add("network", network.mean, saved_network("facts", network, settings))

    def _named(self, kind: str) -> list[str]:
        return [name for name in self._members if name.startswith(kind)]

    def _add(self, kind: str, member: Member, weights: dict[str, Array]) -> None:
        name = f"{kind}-{len(self._named(kind)) + 1}"
        self._members[name] = member
        self._weights |= under(name, weights)

    def _means(self, facts: Floats, nodes: Nodes, view: int, others: TeacherOutputs | None) -> dict[str, Floats]:
        """What each member says. `others` are teachers that read the graph itself."""
        means = {name: member(facts, nodes) for name, member in self._members.items()}
        return means | ({"graph": self._data.target.mean(others.logits[view][nodes])} if others else {})

    def _mixed(self, means: dict[str, Floats], shares: dict[str, float]) -> Floats:
        weights = np.array([shares[name] for name in means], np.float32)
        return self._data.target.logits(np.average(list(means.values()), axis=0, weights=weights))

    def _shares(self, means: dict[str, Floats]) -> dict[str, float]:
        """Each member starts with one vote, and further votes go where they lower the validation loss most."""
        data, votes = self._data, dict.fromkeys(means, 1.0)
        for _ in range(_BLEND_STEPS * (len(means) - 1)):
            options = [votes | {name: votes[name] + 1} for name in means]
            votes = min(options, key=lambda v: data.target.loss(self._mixed(means, v), data.graph.y[data.validation]))
        return {name: count / sum(votes.values()) for name, count in votes.items()}

    def held_out_logits(self, kind: str) -> tuple[Floats, ...]:
        """By view, what one kind of member says of the held-out nodes."""
        data, found = self._data, self._by_view()
        for role, facts in self._served.items():
            nodes = data.held_out(role)
            mean = np.mean([self._members[name](facts, nodes) for name in self._named(kind)], axis=0)
            found[data.arrival(role)][nodes] = data.target.logits(mean)
        return found

    def _by_view(self) -> tuple[Floats, ...]:
        return tuple(np.zeros((self._data.graph.size, self._data.target.width), np.float32) for _ in self._data.views)

    def outputs(self, others: TeacherOutputs | None) -> TeacherOutputs:
        """The blend of the members and of `others`."""
        data, logits, lessons = self._data, self._by_view(), None
        means = {
            role: self._means(facts, data.held_out(role), data.arrival(role), others)
            for role, facts in self._served.items()
        }
        shares = self._earlier.shares if self._earlier else self._shares(means[Role.VALID])
        if self._settings.neighbors == "facts":
            for role, found in means.items():
                logits[data.arrival(role)][data.held_out(role)] = self._mixed(found, shares)
            lessons = self._lessons(shares, others)
        else:
            # These go into neighbours' contexts, where no validation label may.
            for role, (place, view) in zip((Role.TRAIN, Role.VALID, Role.TEST), enumerate(data.views), strict=False):
                store = fact_store(data, self.recipe, role, labels_before(data, Role.TRAIN))
                facts = store.neighborhoods(data.batch(view.nodes)).values
                logits[place][view.nodes] = self._mixed(self._means(facts, view.nodes, place, others), shares)
        plain = others or TeacherOutputs.of_logits(logits)
        about = saved_blend(self.recipe, self._encoding, shares, self._settings.neighbors)
        return replace(
            plain,
            logits=logits,
            weights=self._weights | under("graph", plain.weights) | about,
            curve=plain.curve + self._curve,
            lessons=lessons,
            choices=Choices(rounds=self._rounds, shares=shares),
            trees=self.held_out_logits("trees") if self._named("trees") else (),
        )

    def _lessons(self, shares: dict[str, float], others: TeacherOutputs | None) -> Lessons:
        data, rng, examples = self._data, self._rng, self._examples
        nodes, facts = examples.nodes, examples.facts
        # Nodes of other kinds, such as devices, are not predicted, and a teacher has learnt nothing about them.
        if not self._members and len(unlabelled := np.setdiff1d(data.views[0].nodes, data.train)):
            more = draw_examples(data, self.recipe, at_most(unlabelled, nodes_to_fit(data), rng), rng)
            nodes, facts = np.append(nodes, more.nodes), np.vstack([facts, more.facts])
        logits, real = self._mixed(self._means(facts, nodes, 0, others), shares), len(nodes)
        if self._members:
            count = int(np.clip(MADE_UP * real, _MIN_MADE_UP, _MAX_MADE_UP))
            base, donors = rng.integers(real, size=(2, count))
            made, given = facts[base], facts[donors]
            # What is missing stays so, and a node without edges gets none.
            swapped = (rng.random(made.shape, np.float32) < SWAPPED) & (made == made) & (given == given)
            made = np.where(swapped & (examples.own | (made[:, :1] * given[:, :1] > 0)), given, made)
            alone = rng.random(count) < examples.alone_share
            made[alone] = examples.without_edges(made[alone])
            means = self._means(made, nodes[base], 0, None)
            told = self._mixed(means, shares)
            # Only networks have seen every node without its edges.
            if networks := {name: means[name][alone] for name in self._named("network")}:
                told[alone] = self._mixed(networks, shares)
            logits = np.vstack([logits, told])
            nodes, facts = np.append(nodes, nodes[base]), np.vstack([facts, made])
        valid = self._served.get(Role.VALID, facts[:0])
        inputs, valid = self._encoding.inputs(facts), self._encoding.inputs(valid)
        return Lessons(self.recipe, self._encoding, nodes, inputs, logits, valid, examples.plain, real)


def blend(
    data: Prepared,
    settings: TeacherSettings,
    members: Sequence[str],
    others: TeacherOutputs | None,
    rng: np.random.Generator,
    observer: Observer,
    earlier: Choices | None,
) -> TeacherOutputs:
    """Fit the `members`, each `trees` or `network`, and blend them with `others`. Variants share their facts."""
    teacher = Blend(data, settings, rng, earlier)
    for variant, (place, member) in product(settings.members(), enumerate(members)):
        own = _with_freedom(variant, FREEDOMS[members[:place].count(member) % len(FREEDOMS)])
        if member == "trees":
            teacher.add_trees(own)
        else:
            teacher.add_network(own, observer)
    return teacher.outputs(others)


def _with_freedom(settings: TeacherSettings, freedom: float) -> TeacherSettings:
    leaves, dropout = max(round(settings.tree_leaves * freedom), 2), settings.teacher_dropout ** (freedom**0.5)
    changes = {"tree_leaves": leaves, "teacher_dropout": dropout}
    return settings.model_copy(update=changes | {"teacher_weight_decay": settings.teacher_weight_decay / freedom})
