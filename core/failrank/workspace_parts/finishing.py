"""A workspace's way to a pool that is labeled throughout, the rest of it by the machine."""

from failrank.finish_records import ClassOutcome, FinishState, Forecast, Promise
from failrank.records import Ints
from failrank.state.finishing import FinishView, machine_labels
from failrank.workflows.label import finishing
from failrank.workspace_parts.base import WorkspaceBase


class FinishingPart(WorkspaceBase):
    def start_finish(self, accuracy: float, seed: int = 0) -> None:
        """Set or change the target. `advance_finish` then chooses what to ask."""
        finishing.start(self, accuracy, seed)

    def stop_finish(self) -> None:
        """Ask for nothing more. The machine's labels and the checking sample stay."""
        self.folder.finishing.write(dropping=("goal",))

    def discard_machine_labels(self) -> None:
        """It stops Finish too. The checking sample stays, and counts if Finish is started again."""
        self.folder.finishing.write(dropping=("goal", "labels", "plan"))

    def advance_finish(self, ahead: int = 0) -> FinishState:
        """Choose the next batch if at most `ahead` rows wait, or label the rest. Either takes a fit, and so seconds."""
        return finishing.advance(self, ahead)

    def finish_forecast(self, accuracy: float) -> Forecast:
        """For any target, started or not. It takes a fit, and stores nothing."""
        return finishing.forecast(self, accuracy)

    def finish_state(self) -> FinishState:
        """It fits nothing and stores nothing."""
        return self._finish_view().state

    def finish_classes(self) -> list[ClassOutcome]:
        return self._finish_view().classes()

    def promise(self) -> Promise | None:
        """What is promised of the machine's labels, if there are any."""
        return self._finish_view().promise

    def machine_labels(self) -> Ints:
        """Each row's class code, or UNANSWERED where it has no machine label or a person has answered."""
        return machine_labels(self.folder, self.answers())

    def _finish_view(self) -> FinishView:
        return FinishView(self.folder, self.answers())
