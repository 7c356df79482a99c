"""The one check that the cart's count, the pole's count and the drive agree."""

import math
from typing import Self

from msgspec import Struct, field

from controller.model.dynamics import Model
from controller.model.history import History
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2, Rig
from controller.safety.collision import Collision
from controller.safety.drift import Drift
from controller.safety.lost_counts import LostCounts
from controller.safety.lost_steps import LostSteps
from controller.safety.one_way_slip import OneWaySlip
from controller.safety.slip import Range
from controller.safety.stall import Stall
from controller.safety.still_cart import StillCart, moved_unseen
from controller.safety.still_pole import DOUBT_TICKS, StillPole
from controller.safety.witness import WINDOW_TICKS, Witness
from controller.sensing.encoders import Reading

LEAST_JUMP_M, LEAST_JUMP_RAD, LEAST_JUMP_COUNTS = 0.0015, math.radians(3), 4
JUMP_FACTOR = 3.0
JUMP_NOISES = 10.0
"""Noise alone makes a jump of this many times its rms in one tick of 200,000."""
CONTRARY_DUTY, CONTRARY_TICKS, CONTRARY_M_S = 0.1, 7, 0.04
REVERSING_TICKS = 7
"""A delayed motor may still be obeying the duty before."""
CALM_RATE_RAD_S = 3.0
MAX_ENCODER_ERRORS = 20


class Jumps(Struct):
    """A jump is one tick's travel that is out of line with the ticks on both sides of it, as no push is."""

    speeds: list[float] = []
    largest: float = 0.0
    """Of those that passed for this rig's own rattle."""

    def observe(self, speed: float, least: float, noise: float = 0.0) -> tuple[float, float] | None:
        """The size of a jump in the tick before, and the limit."""
        self.speeds = [*self.speeds[-2:], speed]
        if len(self.speeds) < 3:
            return None
        up, down = self.speeds[1] - self.speeds[0], self.speeds[1] - speed
        size = min(abs(up), abs(down)) * PERIOD_S * (up * down > 0)
        limit = least + JUMP_FACTOR * self.largest + JUMP_NOISES * noise
        if size > limit:
            return size, limit
        self.largest = max(self.largest, size - JUMP_NOISES * noise)
        return None


class ResponseChecks(Struct):
    """Call `check` with every reading, and take `rearmed` after a stop or a fault."""

    rig: Rig
    cart: StillCart
    pole: StillPole
    witness: Witness = field(default_factory=Witness)
    stall: Stall = field(default_factory=Stall)
    collision: Collision = field(default_factory=Collision)
    slip: OneWaySlip = field(default_factory=OneWaySlip)
    lost_counts: LostCounts = field(default_factory=LostCounts)
    lost_steps: LostSteps = field(default_factory=LostSteps)
    drift: Drift = field(default_factory=Drift)
    cart_jumps: Jumps = field(default_factory=Jumps)
    pole_jumps: Jumps = field(default_factory=Jumps)
    push_ticks: int = 0
    push_speed_m_s: float = 0.0
    contrary_ticks: int = 0
    """Since the cart last followed a steady push."""
    encoder_errors: int = 0

    @classmethod
    def of(cls, rig: Rig) -> Self:
        return cls(rig, StillCart(rig), StillPole(rig))

    def rearmed(self, is_zeroed: bool) -> Self:
        """New checks. What is known against the count holds until the cart is homed again."""
        new = self.of(self.rig)
        if is_zeroed:
            new.slip.evidence, new.slip.gentle = self.slip.evidence, self.slip.gentle
            new.lost_steps.settled_m = new.lost_steps.astray_m = self.lost_steps.settled_m
        return new

    @property
    def has_worked(self) -> bool:
        """Whether the latest tick had a fit, and so has no time for other long work."""
        return self.slip.has_worked or self.lost_steps.has_worked

    @property
    def astray_m(self) -> Range:
        """By a slip, a stall or a drift that is not proved. That is set aside under a pole that stands
        calmly, since the cart could only creep into a stop."""
        lows_m, highs_m = zip(self.slip.astray_m, self.lost_steps.astray_m, self.drift.astray_m, strict=True)
        return (0.0, 0.0) if self.slip.is_calm else (min(lows_m), max(highs_m))

    @property
    def unseen(self) -> list[tuple[float, float]]:
        """How much further and faster than its count the cart may be going, by each check that doubts it."""
        lasting = [(astray_m, self.slip.faster_m_s) for astray_m in self.astray_m]
        return [self.cart.unseen, *self.lost_counts.unseen, *lasting]

    def note_coast(self, coast_s: float) -> None:
        self.cart.coast_s = coast_s

    def check(
        self,
        last: Reading | None,
        reading: Reading,
        model: Model | None = None,
        zero_rad: float = 0.0,
        history: History | None = None,
    ) -> Fault | None:
        if last is None or not reading.elapsed_ticks:
            return None
        self.lost_steps.observe(reading)
        if model is not None:
            self.witness.observe(last, reading, model, zero_rad, self.rig)
        return (
            self._jump(last, reading, model)
            or self.cart.check(last, reading, model, self.witness.felt_m_s)
            or (self.stall.check(last, reading, model, self.rig, self.cart.least_duty) if model else None)
            or (self._collision(reading, model) if model else None)
            or self.pole.check(reading, model, self.witness.leans)
            or (self._lost_counts(last, reading, model, zero_rad) if model else None)
            or (self._slip(reading, history, model, zero_rad) if history and reading.zeroed else None)
            or (self.drift.check(last, reading, model, self.rig) if model else None)
            or self._contrary(last, reading, model)
            or self._encoder_errors(last, reading)
        )

    def _lost_counts(self, last: Reading, reading: Reading, model: Model, zero_rad: float) -> Fault | None:
        """A pole whose count has stopped is no witness. A cart's count that has is dead, and not slipping."""
        duty = self.cart.duties[round(model.delay_ticks)]
        cause = self.lost_counts.check(last, reading, duty, model, zero_rad, self.witness)
        if cause is None or self.pole.ticks > DOUBT_TICKS:
            return None
        return moved_unseen() if self.cart.still.ticks >= WINDOW_TICKS else cause

    def _slip(self, reading: Reading, history: History, model: Model | None, zero_rad: float) -> Fault | None:
        """A tick has time for one of the two fits."""
        cause = self.slip.check(reading, history, model, zero_rad, self.rig)
        if model and self.lost_steps.is_due(model) and not self.slip.has_worked:
            return self.lost_steps.check(reading, history, model, zero_rad, self.rig)
        return None if self.pole.ticks > DOUBT_TICKS else cause

    def _collision(self, reading: Reading, model: Model) -> Fault | None:
        """A collision moves the pole's count. If that is dead, the unseen pole may be what slows the cart."""
        cause = self.collision.check(reading, model)
        return None if self.pole.unanswered_ticks else cause

    def _jump(self, last: Reading, reading: Reading, model: Model | None) -> Fault | None:
        if reading.moved_ticks != 1 or not (reading.zeroed or self.cart.has_driven):
            self.cart_jumps.speeds, self.pole_jumps.speeds = [], []
            return None
        encoders, kick_m = self.rig.encoders, (model.gain_m_s2 if model else 60.0) * PERIOD_S**2 / 2
        least_m = max(LEAST_JUMP_M, LEAST_JUMP_COUNTS / encoders.cart_counts_per_m) + kick_m
        if jump := self.cart_jumps.observe(reading.raw.speed_m_s, least_m):
            return fault(
                FaultCode.COUNT_JUMP, "The cart's count jumped by {:.4f} m; the limit is {:.4f}".format(*jump)
            )
        if reading.blind_ticks or not reading.meter.is_ready:
            self.pole_jumps.speeds = []
            return None
        count_rad = math.tau / encoders.pole_counts_per_rev
        least_rad = max(LEAST_JUMP_RAD, LEAST_JUMP_COUNTS * count_rad)
        if jump := self.pole_jumps.observe(reading.raw.rate_rad_s, least_rad, last.noise_counts * count_rad):
            return fault(
                FaultCode.COUNT_JUMP,
                "The pole's count jumped by {:.3f} rad; the limit is {:.3f}".format(*jump),
            )
        return None

    def _contrary(self, last: Reading, reading: Reading, model: Model | None) -> Fault | None:
        """A steady push that speeds the cart up the other way. A whirling pole can do that too, so wait."""
        pull = (
            0.0
            if model is None
            else model.reaction_m * (model.pole_per_m * GRAVITY_M_S2 + CALM_RATE_RAD_S**2)
        )
        least_duty = CONTRARY_DUTY + (0.0 if model is None else model.dead_band + pull / model.gain_m_s2)
        steady = reading.duty * last.duty > 0 and abs(reading.duty) > least_duty
        calm = abs(reading.raw.rate_rad_s) < CALM_RATE_RAD_S and not self.pole.unanswered_ticks
        if not (steady and calm and self.push_ticks):
            self.push_ticks, self.push_speed_m_s = 1, reading.raw.speed_m_s
            return None
        self.push_ticks += 1
        backwards, count_m_s = (
            -math.copysign(1, reading.duty),
            1 / self.rig.encoders.cart_counts_per_m / PERIOD_S,
        )
        against_m_s = backwards * reading.raw.speed_m_s
        limit_m_s = max(backwards * self.push_speed_m_s, 0.0) + CONTRARY_M_S + count_m_s
        if self.push_ticks > REVERSING_TICKS:
            self.contrary_ticks = self.contrary_ticks + 1 if against_m_s > limit_m_s else 0
        if self.contrary_ticks < CONTRARY_TICKS:
            return None
        return fault(
            FaultCode.WRONG_DIRECTION,
            f"After {self.push_ticks * PERIOD_S:.2f} s of drive one way, the cart moved the other way at "
            f"{against_m_s:.2f} m/s; the limit is {limit_m_s:.2f}",
        )

    def _encoder_errors(self, last: Reading, reading: Reading) -> Fault | None:
        """Each illegal transition loses two counts. Stray ones are forgiven, at one a second."""
        new = (reading.sample.encoder_errors - last.sample.encoder_errors) % 2**16
        self.encoder_errors = max(self.encoder_errors + new - (reading.sample.tick % 100 == 0), 0)
        if self.encoder_errors <= MAX_ENCODER_ERRORS or not reading.driven:
            return None
        measured = (
            f"The encoders made {self.encoder_errors} illegal transitions; the limit is {MAX_ENCODER_ERRORS}"
        )
        return fault(FaultCode.ENCODER_ERRORS, measured)
