"""A cart whose count stands still, or only toggles: friction holds it, or it is stalled, or it runs unseen.

Friction must raise no alarm, however badly the model knows it. So the model gives no fault at once: it
moves an unseen cart, which the fence keeps on the track until the pole or a test settles the matter.
"""

import math

from msgspec import Struct, field
from msgspec.structs import replace

from controller.model.dynamics import MAX_DELAY_TICKS, Model
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import FULL_DUTY, PERIOD_S, Status
from controller.rig import Rig
from controller.safety.stillness import PoleWatch
from controller.safety.witness import WINDOW_TICKS
from controller.sensing.encoders import SHORTEST_POLE_M, Reading

UNSEEN_MARGIN = 1.5
"""The unseen cart has this much more motor, and friction to match, than the model's."""
ROUGH_DRAG_PER_S, COASTING_DRAG_PER_S = 10.0, 4.0
TEST_SHARE, LOST_SHARE, LOST_TICKS = 0.2, 0.4, 150
"""Of half the track: how far the unseen cart may go before a test, and for how long it may stay further."""
UNSEEN_M_S = 0.02
WITNESS_TICKS = 2 * WINDOW_TICKS
"""More than one push on the pole can account for."""
AGREEING_WEIGHT = 3
"""A learner answers a push by driving the other way from what the pole felt, so agreement says more."""
STRONG_DUTY, STRONG_TICKS, CAPPED_TICKS = 0.75, 20, 50
"""No rig is of use that takes more to start."""
STICKING_DUTY = 0.2
"""How much more than a duty that has kept the cart moving it may take to start it again."""
UNDER_WAY_TICKS = 70
"""Long enough for a swinging pole to have hindered the cart as well as helped it."""
DUTY_MEMORY_TICKS = 20
CLEAR_M_S = 0.035
"""No count drifts this fast."""
STUCK_TICKS = 12
STARTED_TICKS, RESTART_FACTOR, RESTART_TICKS = 9, 1.2, 25
"""Motion that was briefer than the first may have had help, and takes a larger factor."""
DEAD_STOP_M_S, DEAD_STOP_COUNTS, DEAD_STOP_TICKS = 0.07, 3, 4
UNBRAKEABLE_M_S, UNBRAKEABLE_COUNTS = 0.25, 6
"""No brake takes this much speed away within a tick."""
COLLISION_M_S = 0.125
"""Homing may meet an end stop at a creep, and backs off to see that it has."""
STEADY_SHARE, STEADY_TICKS = 0.7, 10
"""A motor that crosses the belt's slack also stops dead, but it has not kept its speed for this long."""
QUIET_DEG = 1.0
UNSEEN_SWING_DEG, UNSEEN_SWING_COUNTS = 0.85, 3
SWING_MARGIN = 1.4
"""A slow swing shows only part of its width while it is watched."""
SLIGHT_M = 0.002
"""After no more travel than this, what was known of the pole's swing is still worth keeping."""


class Standstill(Struct):
    """The evidence since the cart's count last moved by more than one."""

    counts: int = 0
    from_m_s: float = 0.0
    """The speed that the cart had until then, if it was steady."""
    from_duty: float = 0.0
    unseen_m_s: float = 0.0
    earlier_m_s: float = 0.0
    """That speed, a little while ago."""
    slid: bool = False
    """Until then the brake had barely slowed it."""
    unseen_m: float = 0.0
    ticks: int = 0
    lost_ticks: int = 0
    witness_ticks: int = 0
    strong_ticks: int = 0
    pushed_ticks: int = 0
    restart_ticks: list[int] = field(default_factory=lambda: [0, 0])
    dead_ticks: int = 0
    driven: bool = False
    pole: PoleWatch = field(default_factory=lambda: PoleWatch(QUIET_DEG))
    """Until the drive began."""
    seen_m: float = 0.0
    """The travel that has been counted since then. It can swing the pole by itself over the pole's length."""


class StillCart(Struct):
    rig: Rig
    duties: list[float] = field(default_factory=lambda: [0.0] * (MAX_DELAY_TICKS + 1))
    """Newest first, from the one that acted up to this sample."""
    still: Standstill = field(default_factory=Standstill)
    steady_ticks: int = 0
    moving_ticks: int = 0
    moving_duty: float = 0.0
    """A running mean of the duty's size while the cart follows it."""
    proven_duty: float = 0.0
    least_duty: float = 0.0
    """The greatest and the least of those means."""
    driven_m_s: float = 0.0
    """The speed when it was last driven."""
    coast_s: float = 0.0
    """As the brake's trial found it."""
    top_m_s: float = 0.0
    top_duty: float = 0.0
    """The greatest speed under drive, and the duty then."""

    @property
    def unseen(self) -> tuple[float, float]:
        """How far and how fast the cart may be going."""
        return (self.still.unseen_m, self.still.unseen_m_s) if self.still.ticks else (0.0, 0.0)

    @property
    def has_witness(self) -> bool:
        """Whether a swing of the pole would show that the cart moves unseen."""
        return self.still.pole.swing(self.rig.encoders.pole_counts_per_rev) is not None

    @property
    def has_driven(self) -> bool:
        return self.moving_ticks > 0

    @property
    def wants_test(self) -> bool:
        return abs(self.still.unseen_m) > TEST_SHARE * self.rig.track.half_length_m

    def check(self, last: Reading, reading: Reading, model: Model | None, felt_m_s: float) -> Fault | None:
        ticks = reading.elapsed_ticks
        self.duties = ([last.duty] * min(ticks, MAX_DELAY_TICKS) + self.duties)[: MAX_DELAY_TICKS + 1]
        steady = reading.raw.speed_m_s * last.raw.speed_m_s > STEADY_SHARE * last.raw.speed_m_s**2
        self.steady_ticks = self.steady_ticks + ticks if steady else 0
        if abs(reading.sample.cart_counts - self.still.counts) > 1:
            self._note_motion(last, reading)
            return None
        if not (last.armed and reading.armed):
            self._rest(reading)
            return None
        self.still.driven, self.still.ticks = True, self.still.ticks + ticks
        cart = model or self._rough_model()
        if reading.zeroed:
            self._move_unseen(cart, ticks)
        return (
            self._dead_stop(ticks, DEAD_STOP_M_S if reading.zeroed else COLLISION_M_S, cart, bool(model))
            or self._felt(felt_m_s)
            or self._lost(ticks)
            or self._strong(ticks)
            or (
                None
                if model
                else self._stuck(ticks) or self._not_restarted(reading) or self._unseen_swing(reading)
            )
        )

    def _note_motion(self, last: Reading, reading: Reading) -> None:
        speed_m_s, duty = reading.raw.speed_m_s, last.duty
        kept_m_s = speed_m_s if self.steady_ticks >= STEADY_TICKS else 0.0
        was = self.still
        self.still = Standstill(reading.sample.cart_counts, kept_m_s, duty, speed_m_s, speed_m_s)
        self.driven_m_s = speed_m_s if duty else self.driven_m_s
        self.still.slid = not any(self.duties) and abs(speed_m_s) > STEADY_SHARE * abs(self.driven_m_s)
        if last.armed and reading.armed:
            step_m = abs(self.still.counts - was.counts) / self.rig.encoders.cart_counts_per_m
            self.still.pole, self.still.seen_m = was.pole, was.seen_m + step_m
        if duty * speed_m_s > 0:
            self.moving_ticks += 1
            self.moving_duty += (abs(duty) - self.moving_duty) / min(self.moving_ticks, DUTY_MEMORY_TICKS)
            self.proven_duty = max(self.proven_duty, self.moving_duty)
            if abs(speed_m_s) > CLEAR_M_S:
                self.least_duty = min(self.least_duty or self.moving_duty, self.moving_duty)
            if abs(speed_m_s) > self.top_m_s:
                self.top_m_s, self.top_duty = abs(speed_m_s), max(abs(duty), self.moving_duty)

    def _rest(self, reading: Reading) -> None:
        """What the drive has shown still adds up, or short trials would never show a stall."""
        still = self.still
        still.from_m_s = still.unseen_m_s = 0.0
        still.unseen_m *= not reading.sample.status & Status.PLACED
        still.pushed_ticks = 0
        if still.seen_m > SLIGHT_M:
            still.pole, still.seen_m, still.driven = PoleWatch(QUIET_DEG), 0.0, False
        if not (still.driven or reading.blind_ticks):
            counts_per_rev = self.rig.encoders.pole_counts_per_rev
            still.pole.observe(
                reading.steady_counts, counts_per_rev, reading.elapsed_ticks, reading.band_counts
            )

    def _rough_model(self) -> Model:
        """A cart that coasts as far as this one, and needs 0.1 s of a duty for the speed seen under it.

        It needs less if it has been seen for less.
        """
        speed_per_duty_m_s = self.top_m_s / self.top_duty if self.top_duty else 1e-6
        drag_per_s = 1 / max(self.coast_s, 1 / ROUGH_DRAG_PER_S)
        reached_share = -math.expm1(-ROUGH_DRAG_PER_S * max(self.moving_ticks, 1) * PERIOD_S)
        gain_m_s2 = ROUGH_DRAG_PER_S * speed_per_duty_m_s / reached_share
        return Model(drag_per_s, gain_m_s2, 0.0, 0.0, 0.0, 1.0, 0.0)

    def _move_unseen(self, model: Model, ticks: int) -> None:
        gain, friction = UNSEEN_MARGIN * model.gain_m_s2, UNSEEN_MARGIN * model.friction_m_s2
        cart, still = replace(model, gain_m_s2=gain, friction_m_s2=friction, reaction_m=0.0), self.still
        state, duty = (still.unseen_m, still.unseen_m_s, math.pi, 0.0), self.duties[int(model.delay_ticks)]
        still.unseen_m, still.unseen_m_s, *_ = cart.advance(state, duty, ticks * PERIOD_S)

    def _dead_stop(self, ticks: int, least_m_s: float, cart: Model, modelled: bool) -> Fault | None:
        """Only a collision stops a cart within a tick, under a drive that is no weaker or if it coasts."""
        still, count_m_s = self.still, 1 / self.rig.encoders.cart_counts_per_m / PERIOD_S
        fast = abs(still.from_m_s) > max(least_m_s, DEAD_STOP_COUNTS * count_m_s)
        onwards = math.copysign(1, still.from_m_s) * self.duties[0]
        driven_on = onwards >= abs(still.from_duty) > 0
        unbraked = still.slid or abs(still.from_m_s) > max(UNBRAKEABLE_M_S, UNBRAKEABLE_COUNTS * count_m_s)
        rolls_on = (
            cart.drag_per_s < COASTING_DRAG_PER_S
            and still.unseen_m_s * still.from_m_s > still.from_m_s**2 / 2
        )
        still.dead_ticks += ticks * (
            fast
            and (driven_on or rolls_on or (unbraked and onwards >= 0 and not modelled))
            and still.ticks == still.dead_ticks + ticks
        )
        if still.dead_ticks <= DEAD_STOP_TICKS:
            return None
        return _no_motion(
            f"The cart's count stopped dead from {abs(still.from_m_s):.2f} m/s under a duty of "
            f"{self.duties[0]:.2f}: the cart has hit something, or its encoder has failed"
        )

    def _felt(self, felt_m_s: float) -> Fault | None:
        """The drive and the pole both say that the cart moves."""
        still = self.still
        gained_m_s = still.unseen_m_s - still.earlier_m_s
        still.earlier_m_s += gained_m_s / WINDOW_TICKS
        if felt_m_s and abs(still.unseen_m_s) > UNSEEN_M_S:
            still.witness_ticks += AGREEING_WEIGHT if gained_m_s / felt_m_s > 0.2 else 1
        return None if still.witness_ticks < WITNESS_TICKS else moved_unseen()

    def _lost(self, ticks: int) -> Fault | None:
        limit_m = LOST_SHARE * self.rig.track.half_length_m
        self.still.lost_ticks += ticks * (abs(self.still.unseen_m) > limit_m)
        if self.still.lost_ticks <= LOST_TICKS:
            return None
        return _no_motion(
            f"The cart's count stood still for {self.still.ticks * PERIOD_S:.1f} s, under a drive that "
            f"should have moved it over {limit_m:.2f} m"
        )

    def _strong(self, ticks: int) -> Fault | None:
        cap = self.rig.limits.duty - 1 / FULL_DUTY
        # A low cap is soon reached, and is no proof that the cart should have started at once.
        self.still.strong_ticks += ticks * (abs(self.duties[0]) >= min(STRONG_DUTY, cap))
        limit_ticks = STRONG_TICKS if cap > STRONG_DUTY else CAPPED_TICKS
        return self._stalled(limit_ticks) if self.still.strong_ticks > limit_ticks else None

    def _stuck(self, ticks: int) -> Fault | None:
        """With no model: a duty well beyond what has kept the cart moving."""
        duty = self.duties[0]
        pushed = (
            self.moving_ticks > UNDER_WAY_TICKS
            and abs(duty) >= self.proven_duty
            and duty * self.duties[1] > 0
        )
        self.still.pushed_ticks = self.still.pushed_ticks + ticks if pushed else 0
        enough = min(self.proven_duty + STICKING_DUTY, self.rig.limits.duty - 1 / FULL_DUTY)
        return (
            self._stalled(STUCK_TICKS)
            if self.still.pushed_ticks > STUCK_TICKS and abs(duty) >= enough
            else None
        )

    def _not_restarted(self, reading: Reading) -> Fault | None:
        """With no model: steps both ways, larger than those that have moved the cart."""
        if not (reading.zeroed and self.moving_ticks):
            return None
        still, duty = self.still, self.duties[0]
        factor = RESTART_FACTOR * max(STARTED_TICKS / self.moving_ticks, 1) ** 2
        if abs(duty) > factor * self.proven_duty:
            still.restart_ticks[duty > 0] += reading.elapsed_ticks
        return self._stalled(RESTART_TICKS) if min(still.restart_ticks) > RESTART_TICKS / 2 else None

    def _stalled(self, limit_ticks: float) -> Fault:
        return _no_motion(
            f"The cart did not move under a duty of {self.duties[0]:.2f}; "
            f"the limit is {limit_ticks * PERIOD_S:.2g} s at that duty"
        )

    def _unseen_swing(self, reading: Reading) -> Fault | None:
        """With no model: a free swing does not grow, and this one has. A standing pole may fall by itself."""
        encoders = self.rig.encoders
        if (swing := self.still.pole.swing(encoders.pole_counts_per_rev)) is None:
            return None
        (middle, reach), count_rad = swing, math.tau / encoders.pole_counts_per_rev
        stands = reading.sample.status & Status.POLE_ZEROED and math.cos(middle * count_rad) < 0
        swing_rad = abs(reading.steady_counts - middle) * count_rad
        limit_rad = max(math.radians(UNSEEN_SWING_DEG), UNSEEN_SWING_COUNTS * count_rad)
        limit_rad += (SWING_MARGIN * reach + reading.band_counts / 2) * count_rad
        limit_rad += (self.still.seen_m + 2 / encoders.cart_counts_per_m) / SHORTEST_POLE_M
        if stands or swing_rad <= limit_rad:
            return None
        return _no_motion(
            f"The pole swung {math.degrees(swing_rad):.1f}°, but the cart's encoder counted nothing"
        )


def moved_unseen() -> Fault:
    return _no_motion("The pole felt the cart move under its drive, but the cart's encoder counted nothing")


def _no_motion(measured: str) -> Fault:
    return fault(FaultCode.NO_MOTION, measured)
