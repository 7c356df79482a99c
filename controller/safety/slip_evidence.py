"""The fits of a one-way slip, summed from each time at which it may have begun.

The pole feels the truth, but a noisy one is slow to prove it. The drive is quick, but a motor that is weaker
one way looks the same to it. So only the pole can give a fault. Until it does, or refutes the drive, the
fence allows for what the drive says.
"""

import numpy as np
from msgspec import Struct, field

from controller.codec import Array
from controller.protocol.faults import Fault, FaultCode, fault
from controller.safety.slip import Range, Slip, Travel, lost_share

KEPT_FITS, LONGEST_DOUBT_M = 24, 0.25
"""A slip that goes on is remembered from its start, however long ago that is. One that is usual for a motor
is given up at this length, or once the pole has stood, or a sound rig would lose its whole track in time."""
MOST_SHARE = 0.4
"""One span alone, such as the probe's, can mislead by more than its standard error says."""
LEAST_ERROR, LEAST_DRIVES_ERROR = 0.003, 0.017
"""Of one fit."""
MOST_SLIP, SURE = 0.015, 3.0
"""The first is the count's error, as a share of the travel both ways. Rough rigs with sound counts show half
of it. The pole alone must put it this many standard errors beyond."""
WANDER, UNEVEN_MOTOR, UNSEEN_SLIP = 0.02, 0.06, 0.05
"""What the drive takes for a slip in a sound rig: how much that changes with the kind of motion, and its
usual size. Then that of a slip which the drive cannot see, as of a belt on the motor's own pulley."""
REFUTED, CONFIRMED = -2.5, 2.5
"""The pole's log likelihood ratio, for the drive's slip over none."""
POLES_MARGIN, DRIVES_MARGIN = 1.4, 1.1
"""Each falls short of a true slip, since its first fits are partly of sound motion."""


class SlipEvidence(Struct):
    sums: Array = field(default_factory=lambda: np.zeros((0, 6)))
    """Since each start: the weight and the weighted slip by the pole, the same by the drive; the travel."""
    by_drive: Array = field(default_factory=lambda: np.zeros(2))
    """The drive's two, since the first fit."""
    astray_m: Range = (0.0, 0.0)
    """By either witness, from the starts that make it furthest."""
    lost_share: float = 0.0
    """The drive's, for each metre counted to the slip's side. It is 0 unless the drive is believed."""

    def weigh(
        self, pole: Slip, drive: Slip, new_share: float, span_m: Travel, new_m: Travel, has_stood: bool
    ) -> Fault | None:
        """Add the fits of a span. `new_share` of its samples, and `new_m`, were in no earlier one."""
        self._add(pole, drive, min(new_share, MOST_SHARE), span_m, new_m)
        weights, weighted, *_, forth_m, back_m = self.sums.T
        drives, variances, motors_variances = self._change_in_drive()
        support = drives * (weighted - drives * weights / 2)
        is_unusual = drives**2 > variances + motors_variances
        belief = np.minimum(drives**2 / variances, 1) * (support > REFUTED)
        shares = lost_share(np.array([weighted / (weights + UNSEEN_SLIP**-2), belief * drives]))
        astray_m = shares * np.where(shares > 0, forth_m, back_m) * [[POLES_MARGIN], [DRIVES_MARGIN]]
        self.astray_m = float(astray_m.min(initial=0)), float(astray_m.max(initial=0))
        furthest = np.abs(astray_m[1]).argmax()
        self.lost_share = float(shares[1, furthest] * (belief[furthest] == 1))
        by_pole = (np.abs(weighted) - MOST_SLIP * weights) / np.sqrt(weights + 1e-9)
        if len(self.sums) >= KEPT_FITS:
            first_m, second_m = np.abs(astray_m[:, :2]).max(axis=0)
            is_usual_kept = belief[0] == 1 and first_m < LONGEST_DOUBT_M and not has_stood
            is_kept = (belief[0] and is_unusual[0]) or is_usual_kept or by_pole[0] > 1
            goes_on = is_kept and first_m > 0.9 * second_m
            self.sums = np.delete(self.sums, int(goes_on), axis=0)
        sureness = np.maximum(by_pole / SURE, is_unusual * support / CONFIRMED)
        if sureness[onset := sureness.argmax()] <= 1:
            return None
        slip = weighted[onset] / weights[onset]
        return fault(
            FaultCode.COUNT_JUMP,
            f"For each metre counted, the cart went {abs(slip) * 1e3:.0f} mm further to the "
            f"{'positive' if slip > 0 else 'negative'} side than its count, as the pole felt it; the limit "
            f"is {MOST_SLIP * 1e3:.0f}: the belt or the encoder's coupler slips",
        )

    def _add(self, pole: Slip, drive: Slip, share: float, span_m: Travel, new_m: Travel) -> None:
        weight = share / (pole.error**2 + LEAST_ERROR**2)
        drives_weight = share / (drive.error**2 + LEAST_DRIVES_ERROR**2)
        fits = weight, weight * pole.size, drives_weight, drives_weight * drive.size
        self.sums = np.vstack([self.sums + np.array([*fits, *new_m]), [*fits, *span_m]])
        self.by_drive = self.by_drive + fits[2:]

    def _change_in_drive(self) -> tuple[Array, Array, Array]:
        """The slip since each start, less that before it, which is the motor's own; the variance of each."""
        weights, weighted = since = self.sums.T[2:4]
        earlier_weights, earlier_weighted = self.by_drive[:, None] - since
        kept = 1 / (1 + earlier_weights * WANDER**2)
        variances = 1 / (kept * earlier_weights + UNEVEN_MOTOR**-2)
        motors = kept * earlier_weighted * variances
        return (weighted - motors * weights) / (weights + 1), 1 / (weights + 1) + WANDER**2, variances
