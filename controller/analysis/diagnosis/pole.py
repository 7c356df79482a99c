"""Causes at the pole: a zero that drifts, a pivot that sticks, a noisy sensor, and something that rings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.fft  # it would be imported on first use, which takes longer than a tick

from controller.analysis.diagnosis.finding import Clue, Finding, Plot, pooled
from controller.analysis.diagnosis.stretch import DAMPING, POLE, STICKING, Stretch
from controller.codec import Array
from controller.model.regression import Regression
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2, Rig

DRIFT_DEG = {"standing": 1.5, "hanging": 1.5, "swinging": 5.0}
"""A sensor that is off centre reads differently round the turn, so each place is compared with itself."""
SURE_ZERO_DEG = 8.0
KEPT_ZEROS = 400

LEAST_STICK_DEG = 1.0

LEAST_NOISE_DEG, HARMFUL_NOISE_DEG = 0.15, 0.5
USUAL_NOISE_COUNTS = {"quadrature": 1.5, "analog": 3.5, "as5600": 2.5}
NOISE_BANDS_HZ = ((12, 25), (25, 38), (38, 50))

LOWEST_RING_HZ, PEAK_HZ = 5.0, 1.0
PEAK_SHARE = 0.5
LEAST_RING_DEG, STRONG_RING_DEG, FED_DUTY = 0.1, 0.2, 0.15
SLOW_RING_HZ = 14.5
"""Below this a mode is too near the balancing itself to be filtered out."""
CHATTER_RING_DEG = 1.0
"""A learner that switches between full duties rings a sound rig by up to this much."""


class Zeros:
    """The angle's zero over time, in degrees, by where the pole was. Long runs are thinned."""

    def __init__(self) -> None:
        self._points: dict[str, list[tuple[float, float, float]]] = {place: [] for place in DRIFT_DEG}

    def add(self, stretch: Stretch, error_rad: float) -> None:
        if not math.degrees(error_rad) < SURE_ZERO_DEG:
            return
        cos = stretch.cos
        place = "standing" if cos.min() > 0.9 else "hanging" if cos.max() < -0.9 else "swinging"
        points = self._points[place]
        points.append((float(stretch.time_s.mean()), math.degrees(stretch.zero_rad), math.degrees(error_rad)))
        if len(points) > KEPT_ZEROS:
            del points[1:-1:2]

    def judge(self, stick_deg: float) -> Finding | None:
        """A pivot that sticks lets the pole rest to either side of the vertical."""
        found = {place: np.array(points).T for place, points in self._points.items() if points}
        if not found:
            return None
        for place, (time_s, zero_deg, error_deg) in (
            found | {"swinging": np.hstack([*found.values()])}
        ).items():
            high, low = (zero_deg - 2 * error_deg).argmax(), (zero_deg + 2 * error_deg).argmin()
            moved_deg, limit_deg = (
                zero_deg[high] - zero_deg[low],
                DRIFT_DEG[place] + 3 * max(stick_deg - 0.5, 0),
            )
            if moved_deg - 2 * (error_deg[high] + error_deg[low]) > limit_deg:
                first_s, last_s = sorted(time_s[[low, high]])
                lines = {f"Pole {place}": (each[0], each[1]) for place, each in found.items()}
                return Finding(
                    "ANGLE_DRIFTS",
                    f"What the angle reads for a vertical pole moved by {moved_deg:.1f}° between "
                    f"{first_s:.0f} s and {last_s:.0f} s; a sound sensor stays within {limit_deg:.1f}°.",
                    "Tighten the coupler and the set screws between the pole and its sensor. If they are "
                    "tight, counts are being lost: shield the sensor's cable, and keep it from the motor's.",
                    Plot("Time (s)", "The angle's zero (°)", lines),
                )
        return None


def measure_sticking(stretch: Stretch, fit: Regression) -> Clue | None:
    """In degrees: the lean that the pivot's dry friction can hold. A whirling pole's passes for its drag."""
    rate, pole_per_m = stretch.rows.rate, fit.values[POLE]
    if abs(stretch.rows.angle[-1] - stretch.rows.angle[0]) > math.tau:
        return None
    stick_deg = math.degrees(fit.values[STICKING] / pole_per_m)
    drag_deg = np.degrees((-stretch.residual_m_s2 - fit.values[DAMPING] * rate / pole_per_m) / GRAVITY_M_S2)
    felt_deg, dry_deg = stretch.rows.smooth(drag_deg, stick_deg * np.sign(rate)).T
    time_s = stretch.time_s[: len(felt_deg)]
    lines = {"Measured": (time_s, felt_deg), "Due to dry friction": (time_s, dry_deg)}
    plot = Plot("Time (s)", "Drag on the pole, as a lean (°)", lines)
    return Clue(stick_deg, math.degrees(fit.error(STICKING) / pole_per_m), plot)


def sticking_deg(clues: Sequence[Clue]) -> float:
    """0 unless the clues are sure of it."""
    return clue.size if clues and (clue := pooled(clues)).size > 4 * clue.error else 0.0


def judge_sticking(clues: Sequence[Clue]) -> Finding | None:
    if sticking_deg(clues) < LEAST_STICK_DEG:
        return None
    clue = pooled(clues)
    return Finding(
        "PIVOT_STICKS",
        f"Dry friction in the pivot can hold the pole {clue.size:.1f}° ± {clue.error:.1f}° off the vertical, "
        f"so the cart must hunt to move it; a free pivot holds under {LEAST_STICK_DEG:g}°.",
        "Loosen, clean or replace the pivot's bearing, align the sensor's shaft, or add weight to the pole.",
        clue.plot,
    )


class Spectrum(NamedTuple):
    """Of the angle that the pole's equation leaves unexplained, and of the duty. White noise is flat."""

    hz: Array
    angle_deg2: Array
    duty2: Array

    @property
    def plot(self) -> Plot:
        lines = {"": (self.hz, np.sqrt(self.angle_deg2) + 1e-4)}
        return Plot("Frequency (Hz)", "Residual spectrum (°)", lines, log_y=True)


def spectrum(stretch: Stretch) -> Spectrum:
    kicks_deg = np.degrees(stretch.residual_m_s2 * stretch.pole_per_m * PERIOD_S**2)
    window, hz = np.hanning(len(kicks_deg)), np.fft.rfftfreq(len(kicks_deg), PERIOD_S)
    kept = hz > LOWEST_RING_HZ - PEAK_HZ
    powers = np.abs(np.fft.rfft(window * [kicks_deg, stretch.motion.duty[1:-1]])[:, kept]) ** 2 / (
        window @ window
    )
    return Spectrum(hz[kept], powers[0] / (2 * np.sin(np.pi * hz[kept] * PERIOD_S)) ** 4, powers[1])


def measure_noise(found: Spectrum) -> Clue:
    """In degrees rms: the spectrum's floor. The median of a periodogram is ln 2 times its mean."""
    bands = (np.sort(found.angle_deg2[(found.hz > low) & (found.hz <= high)]) for low, high in NOISE_BANDS_HZ)
    floors = sorted(band[len(band) // 2] for band in bands)
    floor = floors[1] if floors[1] < 3 * floors[0] else floors[0]  # ringing can lift two bands
    return Clue(math.sqrt(floor / math.log(2)), 1.0, found.plot)


def judge_noise(clues: Sequence[Clue], rig: Rig, struggling: bool) -> Finding | None:
    """A sensor may have the noise that is usual for its kind, or that the rig file states, if it stands."""
    if not clues:
        return None
    clue, count_deg = pooled(clues), 360 / rig.encoders.pole_counts_per_rev
    allowed_counts = max(USUAL_NOISE_COUNTS[rig.board.angle_sensor], 1.5 * rig.encoders.pole_noise_counts)
    limit_deg = min(
        max(LEAST_NOISE_DEG, allowed_counts * count_deg), HARMFUL_NOISE_DEG if struggling else 180
    )
    if clue.size < limit_deg:
        return None
    counts = clue.size / count_deg
    advice = "Shield the sensor's cable, keep it from the motor's, and give the sensor a clean supply."
    if counts < 0.5:
        advice = "That is the rounding to whole counts: fit a sensor with 1,000 or more in a turn."
    elif not struggling:
        advice += f" If it gets no better, state it: encoders.pole_noise_counts = {counts:.1f}."
    return Finding(
        "SENSOR_NOISY",
        f"The angle has {clue.size:.2f}° rms of noise ({counts:.1f} counts); the limit is {limit_deg:.2f}°.",
        advice,
        clue.plot,
    )


class Ring(NamedTuple):
    hz: float
    angle_deg: float
    duty: float
    """Both rms, at that frequency. The duty counts only while balancing, when it comes from feedback."""
    plot: Plot


def measure_ring(stretch: Stretch, found: Spectrum) -> Ring | None:
    """A narrow peak that holds most of the residual."""
    count = len(stretch.time_s)
    band = np.ones(2 * max(round(PEAK_HZ * count * PERIOD_S), 2) + 1)
    angle_deg2, duty2 = (np.convolve(each, band, "same") for each in (found.angle_deg2, found.duty2))
    peak = int((found.angle_deg2 * found.hz**2 * (found.hz > LOWEST_RING_HZ)).argmax())
    angle_deg, duty = (math.sqrt(2 * each[peak] / count) for each in (angle_deg2, duty2))
    if angle_deg < LEAST_RING_DEG or angle_deg2[peak] < PEAK_SHARE * found.angle_deg2.sum():
        return None
    is_fed = duty2[peak] > PEAK_SHARE * found.duty2.sum()
    if is_fed and stretch.balancing < 0.25:  # the probe's own steps
        return None
    return Ring(float(found.hz[peak]), angle_deg, duty if is_fed else 0.0, found.plot)


def judge_ringing(
    rings: Sequence[Ring], struggling: bool, may_chatter: bool, tripped: bool
) -> Finding | None:
    """Every rig rings a little. It matters if the motor feeds it, if it is slow, or if the pole falls.

    Once is enough if the run has `tripped` the check that the pole feels the cart.
    """
    rings = [ring for ring in rings if ring.angle_deg > CHATTER_RING_DEG * may_chatter]
    fed = [ring for ring in rings if ring.duty > FED_DUTY]
    strong = [r for r in rings if r.angle_deg > STRONG_RING_DEG and (struggling or r.hz < SLOW_RING_HZ)]
    if len(fed) < 2 and len(strong) < (1 if tripped else 2):
        return None
    ring = max(fed or strong, key=lambda ring: ring.angle_deg)
    return Finding(
        "RESONANCE",
        f"The rig rings at {ring.hz:.1f} Hz, by {ring.angle_deg:.2f}° rms that a rigid pole would not show"
        + (f", and the motor feeds it with a duty of {ring.duty:.2f} rms." if fed else "."),
        "Tap the pole, the belt and the table to find which rings at that pitch. Stiffen or shorten the pole "
        "or take weight off its tip; tighten the belt; or brace the table.",
        ring.plot,
    )
