"""A count that loses part of the travel in one direction, so that each stroke leaves it further out.

After lively motion, the latest samples are fitted by the drive and by the pole. That takes three ticks,
since one would be too long. Gentle balance is fitted less often, and by the drive alone.
"""

import contextlib
import math

from msgspec import Struct, field

from controller.model.dynamics import Model
from controller.model.history import History
from controller.model.rows import PoorData
from controller.protocol.faults import Fault
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.safety.drive_slip_fit import begin_drive_fit
from controller.safety.gentle_slip import GentleSlip
from controller.safety.slip import UNKNOWN, Range, Slip, travel_m
from controller.safety.slip_evidence import SlipEvidence
from controller.safety.slip_fit import slip_columns, window_for
from controller.safety.slip_span import GROSS_SLIP, SlipSpan
from controller.sensing.encoders import Reading, from_upright

EVERY_TICKS, SPAN_TICKS = 25, 150
LIVELY_M_S = 0.08
LEAST_GENTLE_M, MOST_GENTLE_M = 0.005, 0.15
"""A gently standing cart is fitted once it has gone the first each way. A span with more travel than the
second is not gentle, though it may be too quick for the pole's window."""
SUSPECTED_SHARE, ALLOWED_SHARE = 0.15, 0.4
"""Of the position limit: the loss by the drive's gentle fits, and the allowance, that call for a sway. The
first is doubled on a rig with end switches, which stop a cart that only walks."""
STANDING_RAD = math.radians(15)
USUAL_POLE_PER_M = 3.0


class OneWaySlip(Struct):
    ticks: int = 1
    was_lively: bool = False
    forth_m: float = 0.0
    back_m: float = 0.0
    """These four are since the last fit."""
    had_model: bool = False
    span: SlipSpan | None = None
    evidence: SlipEvidence = field(default_factory=SlipEvidence)
    gentle: GentleSlip = field(default_factory=GentleSlip)
    faster_m_s: float = 0.0
    """Than its count, the cart may be going."""
    stood_ticks: int = 0
    gentle_ticks: int = 0

    @property
    def is_calm(self) -> bool:
        return self.stood_ticks > 0 and self.gentle_ticks > SPAN_TICKS

    @property
    def has_stood(self) -> bool:
        return self.stood_ticks > SPAN_TICKS

    def wants_sway(self, rig: Rig) -> bool:
        """Whether the standing pole should be moved enough to settle a doubt."""
        low_m, high_m = self.evidence.astray_m
        is_allowed_for = max(-low_m, high_m) > ALLOWED_SHARE * rig.position_limit_m
        return self.has_stood and (self.gentle.is_suspected or is_allowed_for)

    @property
    def astray_m(self) -> Range:
        (low_m, high_m), share = self.evidence.astray_m, self.evidence.lost_share
        gentle_m = self.gentle.suspected_m
        return (
            low_m + min(share, 0.0) * self.back_m + min(gentle_m, 0.0),
            high_m + max(share, 0.0) * self.forth_m + max(gentle_m, 0.0),
        )

    @property
    def has_worked(self) -> bool:
        """In the latest tick."""
        return self.span is not None or not self.ticks

    def check(
        self, reading: Reading, history: History, model: Model | None, zero_rad: float, rig: Rig
    ) -> Fault | None:
        """The first model gives the pole its say on the probe."""
        (_, speed_m_s, angle_rad, _), share = from_upright(reading.raw, zero_rad), self.evidence.lost_share
        self.faster_m_s = abs(share) * speed_m_s * (share * speed_m_s > 0)
        self.stood_ticks = self.stood_ticks + 1 if abs(angle_rad) < STANDING_RAD else 0
        self.gentle_ticks = 0 if abs(speed_m_s + self.faster_m_s) > LIVELY_M_S else self.gentle_ticks + 1
        self.was_lively |= not self.gentle_ticks or bool(model and not self.had_model)
        self.ticks, self.had_model = self.ticks + 1, bool(model)
        step_m = speed_m_s * reading.moved_ticks * PERIOD_S
        self.forth_m, self.back_m = self.forth_m + max(step_m, 0.0), self.back_m - min(step_m, 0.0)
        if (span := self.span) and span.by_drive:
            return self._weigh(span, span.by_drive, bool(model), rig)
        if span or self._is_due():
            self._fit(history, model, zero_rad, reading.noise_rad(rig))
        return None

    def _is_due(self) -> bool:
        if self.was_lively:
            return self.ticks >= EVERY_TICKS - 2
        has_hunted = self.has_stood and min(self.forth_m, self.back_m) > LEAST_GENTLE_M
        return has_hunted and self.ticks >= SPAN_TICKS - 2

    def _weigh(self, span: SlipSpan, by_drive: Slip, has_model: bool, rig: Rig) -> Fault | None:
        new_share, new_m = min(self.ticks / SPAN_TICKS, 1.0), (self.forth_m, self.back_m)
        self.ticks, self.was_lively, self.forth_m, self.back_m, self.span = 0, False, 0.0, 0.0, None
        is_lively = span.is_lively
        is_gentle = self.has_stood and not is_lively and sum(span.travel_m) < MOST_GENTLE_M
        is_ignored = is_gentle and not self.gentle.is_suspected
        by_pole = span.by_pole(by_drive, is_lively) if has_model and not is_ignored else UNKNOWN
        if is_gentle:
            most_m = SUSPECTED_SHARE * (1 + rig.track.end_switches) * rig.position_limit_m
            self.gentle.note(by_drive, new_share, sum(new_m) / 2, most_m)
        trusted = UNKNOWN if is_ignored else by_drive
        cause = self.evidence.weigh(by_pole, trusted, new_share, span.travel_m, new_m, self.has_stood)
        is_believed = self.evidence.lost_share * self.gentle.change > 0
        self.gentle = self.gentle.judged(by_pole, new_share, is_believed)
        return cause or span.gross_fault(trusted)

    def _fit(self, history: History, model: Model | None, zero_rad: float, noise_rad: float) -> None:
        span, motion = self.span, history.bridged(SPAN_TICKS)
        with contextlib.suppress(PoorData):
            if span is None:
                self.span = span = SlipSpan(travel_m(motion))
                if fit := begin_drive_fit(motion, model, zero_rad):
                    span.drive_fit = fit
                    fit.refine()
            else:
                span.by_drive = span.drive_fit.refine() if span.drive_fit else UNKNOWN
                if self.was_lively and (model or abs(span.by_drive.size) > GROSS_SLIP):
                    pole_per_m = model.pole_per_m if model else USUAL_POLE_PER_M
                    span.window_s = window_for(noise_rad / pole_per_m)
                    span.columns = slip_columns(motion, pole_per_m, zero_rad, span.window_s)
