"""What a user is told about one prediction."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from amendflow.reasons.wording import signed
from amendflow.targets.decision import Prediction


class Reason(NamedTuple):
    """One column, or one kind of fact about neighbours."""

    name: str
    """The same for every node, such as `plan`."""
    text: str
    """With this node's values, such as `plan is basic`."""
    effect: float
    """How far it moved the score."""


class Neighbor(NamedTuple):
    """A neighbour that mattered."""

    id: str
    effect: float
    """How much lower the score would be without the edges to this neighbour."""


@dataclass(frozen=True)
class Explanation:
    """Why one node got its score: `score` is `baseline`, plus the effects of the `reasons`, plus `rest`.

    Attributes:
        prediction: What `predict_one` answers.
        of: What the score is, such as `log-odds of fraud`.
        score: This node's.
        baseline: That of an ordinary node, which `docs/reasons.md` defines.
        reasons: Those with the largest effects, of either sign, largest first.
        rest: The sum of all other effects.
        neighbors: Those whose absence would change the score most, largest first.

    Example:
        >>> why = predictor.explain(row, ["u17", "u52"], reasons=2)
        >>> round(why.baseline + sum(reason.effect for reason in why.reasons) + why.rest, 3) == round(why.score, 3)
        True
    """

    prediction: Prediction = field(compare=False)
    of: str
    score: float
    baseline: float
    reasons: tuple[Reason, ...]
    rest: float
    neighbors: tuple[Neighbor, ...]

    def as_dict(self) -> dict[str, Any]:
        """As HTTP gives it, beside the prediction.

        Example:
            >>> len(predictor.explain(row, ["u17"], reasons=2).as_dict()["reasons"])
            2
        """
        return {
            "of": self.of,
            "score": self.score,
            "baseline": self.baseline,
            "reasons": [reason._asdict() for reason in self.reasons],
            "rest": self.rest,
            "neighbors": [neighbor._asdict() for neighbor in self.neighbors],
        }

    def __str__(self) -> str:
        lines = [(self.baseline, "baseline"), *((reason.effect, reason.text) for reason in self.reasons)]
        lines += [(self.rest, "everything else"), (self.score, f"= {self.of}")]
        near = ", ".join(f"{neighbor.id} ({signed(neighbor.effect)})" for neighbor in self.neighbors)
        return "\n".join(
            [f"{signed(value):>9}  {text}" for value, text in lines] + [f"Neighbours: {near}"] * bool(near)
        )
