"""The facade's way to label the rest of the pool by machine."""

from failrank.errors import FailrankError
from failrank.finish_records import DEFAULT_ACCURACY, FINISH, FinishStep, Outlook, Stage
from failrank.finish_words import blocked_text, forecast_text, promise_text, risk_text
from failrank.project_parts.base import ProjectBase
from failrank.records import log_note


class FinishingPart(ProjectBase):
    _finish_warning: str | None = None

    def finish(self, accuracy: float = DEFAULT_ACCURACY, seed: int = 0) -> FinishStep:
        """Take the next step toward letting the machine label the rest of the pool.

        Label the step's `items` and call again, until it is `done`. Then `table` has the machine's labels in
        `auto_label`, and with 95% confidence at least `accuracy` of the pool has the right class.

        Args:
            accuracy: The share of the pool that must be right. It may change between calls.
            seed: The random seed of the sample that checks the machine's guesses, for the part not yet drawn.

        Returns:
            The items to label next, and about how many more labels it takes; or that it is done.

        Raises:
            FailrankError: More images were skipped than may be wrong, or the pool is only partly indexed.
        """
        workspace = self._workspace
        workspace.start_finish(accuracy, seed)
        state = workspace.advance_finish()
        if state.stage is Stage.BLOCKED:
            raise FailrankError(blocked_text(state), path=workspace.path)
        self._offered_by |= dict.fromkeys(state.rows.tolist(), FINISH)
        for row in state.audit_rows.tolist():
            self._offered_by.pop(row, None)
        done = state.stage is Stage.DONE
        classes = workspace.finish_classes()
        forecast = state.forecast
        warning = risk_text(classes) if done else None
        if forecast and forecast.outlook in (Outlook.NEARLY_ALL, Outlook.OUT_OF_REACH):
            warning = forecast_text(forecast) if forecast.outlook is Outlook.OUT_OF_REACH or not state.checked else None
        if warning and self._finish_warning is None:
            log_note(warning)
        self._finish_warning = warning
        return FinishStep(
            done=done,
            items=[workspace.names[row] for row in (*state.audit_rows, *state.rows)],
            remaining=forecast.labels if forecast else None,
            bound=state.bound,
            machine_labels=state.promise.machine_labels if state.promise else 0,
            classes=classes,
            notes=tuple(filter(None, [promise_text(state.promise) if state.promise else None, warning])),
        )

    def stop_finish(self, *, discard: bool = False) -> None:
        """Stop asking for labels toward a promised accuracy. What has been checked counts if `finish` is called again.

        Args:
            discard: Remove the machine's labels too, and with them the promise.
        """
        if discard:
            self._workspace.discard_machine_labels()
        else:
            self._workspace.stop_finish()
