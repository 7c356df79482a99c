"""Keeps the cart where the brake alone can stop it. It sees the duty, and knows nothing of the learner."""

import math
from collections.abc import Sequence

from msgspec import Struct

from controller.model.dynamics import DRY_COAST_S, LEAST_SPEED_M_S, Model, State, clip, longest_coast_s
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import COMMAND_TIMEOUT_TICKS, PERIOD_S
from controller.rig import Rig
from controller.safety.brake_trial import SHORTEST_COAST_S, BrakeTrial

FENCE_SHARE = 0.9
UNKNOWN_FENCE_SHARE = 0.45
"""Without a model, half of the track is left for the pole to drag the cart."""
SPEED_SHARE = 0.88
GENTLE_M_S = 0.2
SPEED_HORIZON_S = 0.03
OVERSPEED_WEIGHT = 8.0
"""A cart that is too fast has less drag than its model, as on a bridge that coasts between pulses."""
UNATTENDED_S = (COMMAND_TIMEOUT_TICKS + 1) * PERIOD_S
"""If the host dies, the plant keeps the last duty for this long."""
OVERRUN_M = 0.01
"""Half of the room that a rig must have between an end switch and its stop."""


def fence_m(rig: Rig) -> float:
    return FENCE_SHARE * rig.track.half_length_m


class Fence(Struct, frozen=True):
    """As it stands for one tick."""

    rig: Rig
    state: State
    model: Model | None
    brake: BrakeTrial
    unseen: Sequence[tuple[float, float]] = ((0.0, 0.0),)
    """Guesses at how much further and faster than its count the cart is going. The worst holds."""
    gentle: bool = False
    """A pole that cannot be seen may be whirling, so the cart is driven only slowly, and only inwards."""
    counted_m_s: float = 0.0
    """The speed that the cutoff goes by. A poor model keeps the estimate below it."""

    def allowed(self, duty: float) -> float:
        """The duty, or less of it; 0 is the brake."""
        side, (position_m, speed_m_s, angle_rad, rate_rad_s) = math.copysign(1, duty), self.state
        worst = max if side > 0 else min
        unseen_m, unseen_m_s = (worst(0.0, *guesses) for guesses in zip(*self.unseen, strict=True))
        state = State(position_m + unseen_m, speed_m_s + unseen_m_s, angle_rad, rate_rad_s)
        stop_m, room_m = self._stop(state)
        if side * stop_m >= (0.0 if self.gentle else room_m) or self.brake.ticks:
            return 0.0
        size = min(abs(duty), self.rig.limits.duty)
        top_m_s = min(SPEED_SHARE * self.rig.speed_limit_m_s, GENTLE_M_S if self.gentle else math.inf)
        fastest_m_s = max(side * (state.speed_m_s if self.gentle else speed_m_s), side * self.counted_m_s)
        spare_m_s = top_m_s - fastest_m_s
        if (model := self.model) is None:
            size = clip(spare_m_s / SPEED_HORIZON_S / self.brake.gain_m_s2, 0.0, size)
            if self.brake.tried_coast_s > SHORTEST_COAST_S:
                size = self._survivable(size, side * state.speed_m_s, fence_m(self.rig) - side * stop_m)
            return side * size
        spare_m_s = min(spare_m_s, OVERSPEED_WEIGHT * spare_m_s)
        by_speed = (spare_m_s / SPEED_HORIZON_S + model.drag_per_s * side * speed_m_s) / model.gain_m_s2
        by_speed += model.dead_band * (spare_m_s > 0)
        size = clip(by_speed, 0.0, size)
        size = self._survivable(size, side * state.speed_m_s, room_m - side * stop_m)
        # With a weak brake, any duty brings in the drag. That can outweigh it, and leave a swinging pole to
        # carry the cart out the other way.
        is_outweighed = model.gain_m_s2 * size < model.drag_per_s * side * speed_m_s
        if is_outweighed and model.brake_m_s2 is not None and -side * stop_m > room_m:
            return 0.0
        return side * size

    def _survivable(self, size: float, speed_m_s: float, spare_m: float) -> float:
        """No more than would still let the cart stop before the end, were it the host's last command."""
        rig, model = self.rig, self.model
        effort = max(size - model.dead_band, 0.0) if model else size
        spare_m += rig.track.half_length_m - fence_m(rig) + OVERRUN_M * rig.track.end_switches
        gained_m_s = (model or self.brake).gain_m_s2 * effort * UNATTENDED_S
        before, after = (speed * self._coast_s(speed) for speed in (speed_m_s, speed_m_s + gained_m_s))
        # A strong drag takes as much from the stopping distance meanwhile as the cart travels.
        is_weak = model is None or model.coast_s(0.0, math.inf) >= DRY_COAST_S
        further_m = after - before + is_weak * speed_m_s * UNATTENDED_S
        return size if further_m <= spare_m else size - effort * (1 - spare_m / further_m)

    def _stop(self, state: State) -> tuple[float, float]:
        """Where the cart would settle if it were braked now, and how far out that may be."""
        if self.model is not None:
            stop_m, sway_m = self.model.braked(state, fence_m(self.rig))
            return stop_m, fence_m(self.rig) - sway_m
        stop_m = state.position_m + self._coast_s(state.speed_m_s) * state.speed_m_s
        return stop_m, UNKNOWN_FENCE_SHARE * self.rig.track.half_length_m

    def _coast_s(self, speed_m_s: float) -> float:
        if self.model is not None:
            return float(self.model.coast_s(speed_m_s, fence_m(self.rig)))
        longest_s = longest_coast_s(self.brake.coast_s(LEAST_SPEED_M_S), fence_m(self.rig))
        return min(self.brake.coast_s(speed_m_s), longest_s)

    def cutoff(self) -> Fault | None:
        """The cart is past its limit, or could not stop before the end. This ends a trial, not the run."""
        limit_m, end_m = self.rig.position_limit_m, self.rig.track.half_length_m
        if abs(self.state.position_m) > limit_m:
            measured = f"The cart reached {self.state.position_m:.3f} m; the limit is ±{limit_m:.3f}"
        elif abs(stop_m := self._stop(self.state)[0]) > end_m:
            measured = f"The cart would stop at {stop_m:.3f} m; the track ends at ±{end_m:.3f}"
        else:
            return None
        return fault(FaultCode.POSITION, measured)
