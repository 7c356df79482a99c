"""What the drive says of a one-way slip in gentle balance, when the pole can say nothing.

A cart that sticks makes single fits wild, and leaves a bias in their mean. So they count for nothing until
they add up to a loss that matters. Then the pole is swayed, and judges. If it finds no slip, the mean was
this rig's own.
"""

from msgspec import Struct

from controller.safety.slip import Slip, lost_share

LEAST_ERROR = 0.1
"""Of one fit, since the wildest may claim less. The mean starts from one such fit, of no change."""
JUDGED_ERROR, MOST_SPANS = 0.015, 7
"""The pole has had its say once its standard error is down to the first, or after this many whole spans."""


class GentleSlip(Struct):
    usual: float = 0.0
    usual_weight: float = 0.0
    """The mean of the fits that the pole has cleared."""
    change: float = 0.0
    weight: float = LEAST_ERROR**-2
    """The mean of those since, less the usual."""
    travel_m: float = 0.0
    """Since then, each way."""
    is_suspected: bool = False
    judged_share: float = 0.0

    @property
    def suspected_m(self) -> float:
        """The loss to the positive side; 0 with no suspicion."""
        return self._lost_m() if self.is_suspected else 0.0

    def note(self, by_drive: Slip, new_share: float, new_m: float, most_m: float) -> None:
        """Add a gentle span's fit. A slip is suspected once it would have lost over `most_m`."""
        weight = new_share / (by_drive.error**2 + LEAST_ERROR**2)
        self.weight, self.travel_m = self.weight + weight, self.travel_m + new_m
        self.change += (by_drive.size - self.usual - self.change) * weight / self.weight
        self.is_suspected |= abs(self._lost_m()) > most_m

    def judged(self, by_pole: Slip, new_share: float, is_believed: bool) -> "GentleSlip":
        """After any span. `is_believed` if the lively fits show the slip too; only they can give a fault."""
        if not self.is_suspected:
            return self
        self.judged_share += new_share * max((JUDGED_ERROR / by_pole.error) ** 2, 1 / MOST_SPANS)
        if self.judged_share < 1 or is_believed:
            return self
        weight = self.usual_weight + self.weight
        return GentleSlip(self.usual + self.change * self.weight / weight, weight)

    def _lost_m(self) -> float:
        return float(lost_share(self.change)) * self.travel_m
