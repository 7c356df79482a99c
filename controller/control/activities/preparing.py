"""The activities that get the rig ready for a trial."""

import math

from msgspec import field

from controller.control.activities.base import Activity, Now, Trigger
from controller.control.centring import Centring
from controller.control.homing import Homing
from controller.control.move import drive
from controller.control.signals import UPRIGHT_RAD, Mode
from controller.control.throttle import MOVING_M_S, Throttle
from controller.control.training import Trainer
from controller.model.dynamics import clip
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S, Action, Command, Status
from controller.safety.fence import fence_m
from controller.safety.samples import plant_fault

CLEARING_TICKS = 10
MAX_CENTRING_TICKS, WATCH_TICKS = 3000, 400
LIFTED_RAD, LIFTED_RATE_RAD_S, LIFTED_TICKS = math.radians(5), 0.5, 50
LIFTED_NOISES = 5
PLACE_TICKS = 5
FREE_FALL_TICKS, GLANCE_TICKS = 25, 10
"""A study begins by watching the braked rig, which costs no experience. The second follows a brief probe."""
COAST_S, QUIET_RAD_S = 0.3, 1.0
LEAST_ROOM, MOST_ROOM = 0.4, 0.8
"""Of half the track, for a cart that slides during a study."""
ENOUGH_TO_STUDY = 0.75
"""Of that room."""
NO_SWITCHES = (
    "With no end switches, only the cart's count keeps it off the end stops: "
    "pad them, and start the cart 5 cm or more from both"
)


class Stopped(Activity):
    mode = Mode.STOPPED


class Faulted(Activity):
    mode = Mode.FAULT


class Start(Activity):
    """Clears what an earlier run or fault left latched."""

    mode = Mode.STARTING

    def act(self, now: Now) -> Command | Fault:
        sample = now.reading.sample
        if sample.fault and self.ticks > CLEARING_TICKS:
            return plant_fault(sample, now.rig)
        return now.command(Action.CLEAR if sample.fault else Action.BRAKE)

    def review(self, now: Now) -> Trigger | None:
        return None if now.reading.sample.fault else Trigger.DONE


class Home(Activity):
    mode = Mode.HOMING

    homing: Homing = field(default_factory=Homing)
    homed: bool = False

    def begin(self, now: Now) -> None:
        now.tracker.forget_zero()
        now.trainer.probe_lead_m = 0.0
        if not now.rig.track.end_switches:
            now.trainer.news.append(NO_SWITCHES)

    def act(self, now: Now) -> Command | Fault:
        answer = self.homing.advance(now.reading.sample, now.rig)
        self.homed = answer is None
        return answer or now.command(Action.BRAKE)

    def review(self, now: Now) -> Trigger | None:
        return Trigger.DONE if self.homed else None

    def note(self, trainer: Trainer) -> str:
        return self.homing.note


class Centre(Activity):
    mode = Mode.CENTRING

    centring: Centring | None = None

    def begin(self, now: Now) -> None:
        swings_next = now.need == "trial" and now.settings.start == "hanging"
        throttle = Throttle.for_model(now.tracker.model) if now.tracker.model else Throttle()
        self.centring = Centring(now.rig, swings_next, throttle)

    def act(self, now: Now) -> float | Command:
        assert self.centring is not None
        cart = now.checks.cart
        if self.ticks <= WATCH_TICKS and not (now.tracker.model or cart.has_driven or cart.has_witness):
            return now.command(Action.BRAKE)  # only a pole whose swing is known can betray a dead count
        duty = self.centring.duty(now.measured._replace(position_m=now.measured.position_m - now.middle_m))
        # The fence would stop the kicks of one direction, and the rest would add up.
        furthest_m = max(abs(now.state.position_m + astray_m) for astray_m in now.checks.astray_m)
        rests = abs(now.measured.speed_m_s) < MOVING_M_S and now.reading.armed
        rests &= furthest_m <= now.rig.position_limit_m
        return drive(now.reading.sample, duty) if self.centring.is_kicking and rests else duty

    def review(self, now: Now) -> Trigger | None:
        assert self.centring is not None
        if now.need == "study":  # its pole may be whirling, so the less drive the better
            has_arrived = _room_used(now, now.state.speed_m_s) < ENOUGH_TO_STUDY
        else:
            has_arrived = self.centring.arrived(now.off_centre_share, now.state.speed_m_s)
        if has_arrived:
            return Trigger.DONE
        return Trigger.FAILED if self.ticks > MAX_CENTRING_TICKS else None


class Wait(Activity):
    """For the plant to place the pole upright, or for a hand to lift it."""

    mode = Mode.WAITING

    steady_ticks: int = 0
    misread_ticks: int = 0
    """For how long the plant has held the pole upright, and the angle has said that it is down."""

    def act(self, now: Now) -> Command | Fault:
        if self.misread_ticks < LIFTED_TICKS:
            return now.command(Action.PLACE)
        return fault(
            FaultCode.COUNT_JUMP,
            f"The plant has placed the pole upright, but its encoder reads "
            f"{math.degrees(now.measured.angle_rad):.0f}°; the limit is {math.degrees(UPRIGHT_RAD):.0f}°",
        )

    def review(self, now: Now) -> Trigger | None:
        placed = now.reading.sample.status & Status.PLACED
        count_rad, noise_counts = math.tau / now.rig.encoders.pole_counts_per_rev, now.reading.noise_counts
        still_rad_s = LIFTED_RATE_RAD_S + (1 + LIFTED_NOISES * noise_counts) * count_rad / PERIOD_S
        near = abs(now.measured.angle_rad) < LIFTED_RAD + noise_counts * count_rad
        lifted = near and abs(now.state.rate_rad_s) < still_rad_s
        if now.reading.blind_ticks:
            return None
        self.misread_ticks = (
            self.misread_ticks + 1 if placed and abs(now.measured.angle_rad) > UPRIGHT_RAD else 0
        )
        if self.misread_ticks:
            return None
        self.steady_ticks = self.steady_ticks + 1 if placed or lifted else 0
        if placed or self.steady_ticks >= LIFTED_TICKS:
            return Trigger.DONE
        return Trigger.OFF_CENTRE if self.ticks > PLACE_TICKS and now.off_centre(0.3) else None

    def note(self, trainer: Trainer) -> str:
        return "hold the pole upright, and let go when the cart moves"


class Study(Activity):
    """Fits and trains, with the motor braked: its slices are too long to risk under drive."""

    mode = Mode.STUDYING

    swing_rad_s: float = 0.0
    """The pole's rate, along the track."""
    drift_m_s: float | None = None
    """The cart's speed when that was last zero. The rest is the pole's doing, and will be undone by it. To
    oppose that would give the rig momentum, which a weak brake could not take away."""

    def review(self, now: Now) -> Trigger | None:
        if now.need != "study":
            now.trainer.job.drop()
            # A stall would go unseen while the check of it catches up with the motion before the model.
            is_behind = now.tracker.model and now.checks.lost_steps.is_behind(now.model)
            return None if is_behind else Trigger.DONE
        has_time = not (now.reading.armed or now.checks.has_worked)
        watch_ticks = GLANCE_TICKS if now.probes_briefly else FREE_FALL_TICKS
        if has_time and (self.ticks > watch_ticks or now.trainer.job):
            now.trainer.study(now.tracker, now.learner, now.learning, now.probes_briefly)
        # Some carts barely slow under the brake. The study goes on after centring.
        _, speed_m_s, angle_rad, rate_rad_s = now.state
        was_rad_s, self.swing_rad_s = self.swing_rad_s, rate_rad_s * math.cos(angle_rad)
        if was_rad_s * self.swing_rad_s < 0 or abs(self.swing_rad_s) < QUIET_RAD_S:
            self.drift_m_s = speed_m_s
        drift_m_s = speed_m_s if self.drift_m_s is None else self.drift_m_s
        return Trigger.OFF_CENTRE if _room_used(now, drift_m_s) > 1 else None

    def note(self, trainer: Trainer) -> str:
        return f"{trainer.job.progress:.0%}"


def _room_used(now: Now, drift_m_s: float) -> float:
    """How far out the braked cart would settle, as a share of what leaves room for its pole to drag it.

    With no model, that is judged by `drift_m_s`.
    """
    half_m = now.rig.track.half_length_m - abs(now.middle_m)
    if now.tracker.model is None:
        return abs(now.centred.position_m + COAST_S * drift_m_s) / (MOST_ROOM * half_m)
    stop_m, sway_m = now.model.braked(now.centred, fence_m(now.rig))
    return float(abs(stop_m) / clip(half_m - sway_m, LEAST_ROOM * half_m, MOST_ROOM * half_m))
