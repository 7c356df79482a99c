"""From a sample's counts to SI units."""

import math

from msgspec import Struct

from controller.model.dynamics import Four, State, clip
from controller.protocol.messages import FULL_DUTY, PERIOD_S, Sample, Status, signed
from controller.rig import Rig
from controller.sensing.noise import NoiseMeter

ZEROED = Status.CART_ZEROED | Status.POLE_ZEROED
SHORTEST_POLE_M = 0.1
SMOOTHING, LAG_COUNTS, LAG_NOISES = 0.2, 2, 5
"""The smoothed count has a third of the noise, and trails the count by no more than noise could explain."""
BAND_NOISES = 3.0
"""The smoothed count of a pole at rest keeps within a band this many times as wide as the rms noise."""


class Reading(Struct, frozen=True):
    """A sample, and how it follows from the one before."""

    sample: Sample
    pole_counts: int
    """Carried on past the wrap of the plant's counter."""
    raw: State
    """Speeds are differences of counts. The angle is neither wrapped nor corrected for its zero."""
    elapsed_ticks: int
    """0 for the first sample of a session."""
    moved_ticks: int
    """The same, but 0 where the counts changed by placing or zeroing, and not by motion."""
    driven: bool
    """The plant was armed since the sample before."""
    blind_ticks: int = 0
    """How long the pole's motion has been unknown. Meanwhile `raw` repeats its last angle and rate."""
    noise_counts: float = 0.0
    """The rms noise of the pole's count: the rig file's, or more if more is measured."""
    smooth_counts: float = 0.0
    meter: NoiseMeter = NoiseMeter()

    def noise_rad(self, rig: Rig) -> float:
        return self.noise_counts * math.tau / rig.encoders.pole_counts_per_rev

    @property
    def band_counts(self) -> float:
        """How far noise alone may move `smooth_counts`."""
        return BAND_NOISES * max(self.noise_counts, self.meter.recent_counts)

    @property
    def steady_counts(self) -> int:
        """The pole's count, for telling rest from slow motion: smoothed if it is noisy or not a reading."""
        return round(self.smooth_counts) if self.noise_counts or self.blind_ticks else self.pole_counts

    @property
    def zeroed(self) -> bool:
        return self.sample.status & ZEROED == ZEROED

    @property
    def armed(self) -> bool:
        return bool(self.sample.status & Status.ARMED)

    @property
    def duty(self) -> float:
        return self.sample.duty / FULL_DUTY


def read(sample: Sample, last: Reading | None, rig: Rig) -> Reading:
    encoders, is_marked = rig.encoders, bool(sample.status & Status.NO_ANGLE)
    count_m, count_rad = 1 / encoders.cart_counts_per_m, math.tau / encoders.pole_counts_per_rev
    position_m, noise_counts = sample.cart_counts * count_m, encoders.pole_noise_counts
    if last is None or last.sample.session != sample.session:
        raw, counts = (
            State(position_m, 0.0, sample.pole_counts * count_rad + math.pi, 0.0),
            sample.pole_counts,
        )
        return Reading(sample, counts, raw, 0, 0, False, int(is_marked), noise_counts, counts)
    turned = signed(sample.pole_counts - last.sample.pole_counts)
    step_m = signed(sample.cart_counts - last.sample.cart_counts) * count_m
    counts, ticks = last.pole_counts + turned, max(signed(sample.tick - last.sample.tick), 0)
    reset = sample.status & Status.PLACED or (sample.status ^ last.sample.status) & ZEROED
    moved_ticks = ticks if sample.status & Status.ARMED or not reset else 0
    speed_m_s = step_m / (ticks * PERIOD_S) if moved_ticks else 0.0
    # It takes two readings in a row to make a motion, so one stray reading within a gap makes none.
    if is_marked or last.sample.status & Status.NO_ANGLE:
        raw, smooth_counts = State(position_m, speed_m_s, *last.raw[2:]), last.smooth_counts
        blind_ticks, meter = last.blind_ticks + max(ticks, 1), last.meter.after_gap()
    else:
        rate_rad_s = turned * count_rad / (ticks * PERIOD_S) if moved_ticks else 0.0
        raw, blind_ticks = State(position_m, speed_m_s, counts * count_rad + math.pi, rate_rad_s), 0
        lag = LAG_COUNTS + LAG_NOISES * last.noise_counts
        smooth_counts = counts + clip((1 - SMOOTHING) * (last.smooth_counts - counts), -lag, lag)
        shake_counts = step_m / SHORTEST_POLE_M / count_rad
        meter = last.meter.after(turned, shake_counts) if ticks == 1 else last.meter.after_gap()
    driven, noise_counts = bool(moved_ticks) and last.armed, max(noise_counts, meter.noise_counts)
    return Reading(
        sample, counts, raw, ticks, moved_ticks, driven, blind_ticks, noise_counts, smooth_counts, meter
    )


def from_upright(state: Four, zero_rad: float) -> State:
    """With the angle measured from `zero_rad`, within ±π."""
    position, speed, angle, rate = state
    return State(position, speed, math.remainder(angle - zero_rad, math.tau), rate)
