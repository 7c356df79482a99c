"""The examination of a live run. It reads what the loop reports, and the controller never hears of it."""

from collections.abc import Callable

from controller.analysis.diagnosis.examiner import Examiner
from controller.analysis.diagnosis.finding import Finding
from controller.control.controller import Controller
from controller.control.signals import Inputs, Report
from controller.protocol.messages import Command


class Diagnosis:
    """An observer of the loop. It works one slice a turn, once the command has gone. `say` must not block."""

    def __init__(self, controller: Controller, say: Callable[[str], None]) -> None:
        self._controller, self._say = controller, say
        self._examiner: Examiner | None = Examiner(controller.rig, controller.settings.learner)
        self._said: set[str] = set()
        self.findings: list[Finding] = []

    def __call__(self, inputs: Inputs, command: Command | None, report: Report, latency_ns: int) -> None:
        if (examiner := self._examiner) is None:
            return
        controller = self._controller
        examiner.follow(inputs.sample, report)
        if controller.outcome is None and (examiner.is_behind or not controller.has_worked):
            self._safely(examiner.advance)
        if examiner.findings is not self.findings:
            self.findings = examiner.findings
            for finding in self.findings:
                if finding.code not in self._said:
                    self._said.add(finding.code)
                    self._say(f"{finding.code}: {finding.message}")

    def conclude(self) -> None:
        """Once the motor is braked."""
        if (examiner := self._examiner) and self._controller.outcome is not None:
            self._safely(lambda: examiner.conclude(self._controller.tracker.model))
            self.findings = examiner.findings

    def _safely(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:  # whatever befalls the diagnosis, the pole stays up
            self._examiner = None
            self._say(f"The diagnosis has stopped, which is a bug in Upright: {error!r}. The run goes on.")
