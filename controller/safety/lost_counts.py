"""A count that shows only part of the cart's speed, as with a loose coupler or an encoder that misses edges.

The drive's model says how much faster the cart should be going, and the pole feels how much faster it is.
Either may be wrong alone: a motor weakens, or a hand pushes the pole. The count is outvoted if they agree.
"""

import math

from msgspec import Struct, field

from controller.model.dynamics import Model
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.safety.witness import USUAL_FACTOR, WINDOW_TICKS, Change, Witness
from controller.sensing.encoders import Reading, from_upright

LEAST_DRAG_PER_S = 3.0
"""The missing speed fades at least this fast, or the model's errors would add up on a cart that coasts."""
LEAST_SHARE, STILL_M_S = 0.2, 0.02
"""The first is of the counted speed. Less is left to the fit of a one-way slip."""
AIR_DRAG_PER_RAD = 0.05
"""How far out the pole's may be. No probe whirls the pole."""
KEPT_SHARE, TOLL, SOUND_TOLL = 0.995, 0.02, 0.1
"""Each tick the evidence shrinks by the first two, so that chance does not add up; and by the last while the
count keeps up with the drive."""
SUSPECT, SURE, LEAST_LOST_M = 3.0, 25.0, 0.02


class Loss(Struct):
    """In one direction, since a coupler may grip in the other."""

    evidence: float = 0.0
    """A sum of log likelihood ratios, which stops at zero."""
    lost_m: float = 0.0
    """Since it was last zero."""

    def add(self, support: float, lost_m: float) -> None:
        self.evidence = max(KEPT_SHARE * self.evidence + support - TOLL, 0.0)
        self.lost_m = self.lost_m + lost_m if self.evidence else 0.0

    def fault(self) -> Fault | None:
        if self.evidence <= SURE or abs(self.lost_m) <= LEAST_LOST_M:
            return None
        return fault(
            FaultCode.COUNT_JUMP,
            f"The drive and the pole agree that the cart went {abs(self.lost_m):.3f} m further than its "
            f"count; the limit is {LEAST_LOST_M:g}: the encoder's coupler slips, or it misses counts",
        )


class LostCounts(Struct):
    missing_m_s: float = 0.0
    """By the drive's model."""
    change: Change = field(default_factory=Change)
    """In that, as the pole would feel it."""
    negative: Loss = field(default_factory=Loss)
    positive: Loss = field(default_factory=Loss)

    @property
    def unseen(self) -> list[tuple[float, float]]:
        """How much further and faster than its count the cart may be going."""
        losses = self.negative, self.positive
        return [(loss.lost_m, self.missing_m_s) for loss in losses if loss.evidence > SUSPECT]

    def check(
        self, last: Reading, reading: Reading, duty: float, model: Model, zero_rad: float, witness: Witness
    ) -> Fault | None:
        """`duty` is the one that the cart has just felt."""
        if reading.moved_ticks != 1 or last.moved_ticks != 1:
            return None
        was, speed_m_s = from_upright(last.raw, zero_rad), reading.raw.speed_m_s
        kept_m_s = self.missing_m_s * math.exp(-max(model.drag_per_s, LEAST_DRAG_PER_S) * PERIOD_S)
        missing_m_s = kept_m_s + model.advance(was, duty)[1] - speed_m_s
        due_m_s = self.change.add((missing_m_s - self.missing_m_s) * math.cos(was.angle_rad), witness.share)
        self.missing_m_s, is_moving = missing_m_s, abs(speed_m_s) > STILL_M_S
        if not reading.driven:  # a hand may be moving the cart by its pole
            return None
        is_positive = (speed_m_s if is_moving else missing_m_s) > 0
        ahead, behind = (self.positive, self.negative) if is_positive else (self.negative, self.positive)
        behind.add(0.0, 0.0)
        if missing_m_s * speed_m_s < LEAST_SHARE * speed_m_s**2:
            ahead.add(-SOUND_TOLL * is_moving, 0.0)
        else:
            dragged_m_s = AIR_DRAG_PER_RAD * was.rate_rad_s**2 / model.pole_per_m * WINDOW_TICKS * PERIOD_S
            ahead.add(_support(witness, due_m_s, dragged_m_s), missing_m_s * PERIOD_S)
        return ahead.fault()


def _support(witness: Witness, due_m_s: float, doubt_m_s: float) -> float:
    """For the change that the drive says is missing, over none at all.

    The errors are taken to have Cauchy's long tails, so a push that neither explains counts for little.
    """
    if not witness.limit_m_s:
        return 0.0
    variance, felt_m_s = (witness.limit_m_s / USUAL_FACTOR) ** 2 + doubt_m_s**2, witness.change_m_s
    return math.log((variance + felt_m_s**2) / (variance + (felt_m_s - due_m_s) ** 2))
