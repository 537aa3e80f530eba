"""What `amend evaluate` was asked for, and doing that. It needs no server."""

import re
from pathlib import Path

from amendflow.evaluation.later import Evaluation, LaterOptions, evaluate_later
from amendflow.files import check_output, is_our_page
from amendflow.model.bundle import Bundle
from amendflow_flows.job import existing_table
from amendflow_flows.models import is_folder


class EvaluationJob(LaterOptions):
    """A small value that a flow takes and a schedule stores."""

    model: str
    """A folder, a run id or a registry URI. An alias is looked up each time."""
    nodes: Path
    edges: Path | None = None
    report: Path | None = None

    @property
    def tracked(self) -> bool:
        """Whether the model is a version in the registry, and not a folder."""
        return not is_folder(self.model)

    @property
    def model_name(self) -> str:
        """The registered model's name, the run's id or the folder's name."""
        return re.split("[@/]", self.model.removeprefix("models:/"))[0] if self.tracked else Path(self.model).name

    def anchored(self) -> "EvaluationJob":
        """The same job with absolute paths, once its files are seen to exist and its report to harm none."""
        folder = None if self.tracked else Path(self.model).absolute()
        if self.report:
            check_output(self.report, "a report", is_our_page, (self.nodes, self.edges, folder))
        files = {"nodes": existing_table(self.nodes), "edges": self.edges and existing_table(self.edges)}
        more = {"model": str(folder or self.model), "report": self.report and self.report.absolute()}
        return self.model_copy(update=files | more)

    def command(self) -> list[str]:
        """The words after `amend` that say the same."""
        words = ["evaluate", self.model]
        for name, value in self.model_dump(mode="json", exclude_defaults=True, exclude={"model"}).items():
            words += [f"--{name}", *([] if value is True else [value])]
        return words

    def run(self, bundle: Bundle) -> Evaluation:
        """Score the model, and write the report if one is asked for."""
        found = evaluate_later(bundle, self.nodes, self.edges, self)
        if self.report:
            from amendflow.report.model_report import Later, write_report

            later = Later(found.y, found.answers, drift=found.drift.sentences(), left_out=found.counts.trained_on)
            write_report(bundle, self.report, later=later)
        return found
