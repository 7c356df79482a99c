"""For each fault, the time from its cause to the brake."""

from controller.protocol.faults import FaultCode
from tests.benchmarks.common import parallel, table
from tests.benchmarks.sizing import scaled
from tests.board.causes import CAUSES, PART_CAUSES, time_to_brake, time_to_soft_limit, time_to_stop_part

MOMENTS = [(10 + 5 * n, 0.00077 * n) for n in range(0, 10, 10 // scaled(10))]
HEADER = ["Fault", "Cause", "Raised this code", "Least, ms", "Most, ms"]


def row(code, cause, runs):
    return [
        f"`{code}`",
        cause,
        f"{sum(raised == code for raised, _ in runs)} of {len(runs)}",
        f"{min(seconds for _, seconds in runs) * 1e3:.1f}",
        f"{max(seconds for _, seconds in runs) * 1e3:.1f}",
    ]


def part_rows():
    return [
        [f"`{rig}`", *row(code, cause, parallel(time_to_stop_part, [(name, *m) for m in MOMENTS], name))]
        for name, (rig, code, cause, *_) in PART_CAUSES.items()
    ]


def run():
    results = parallel(time_to_brake, [(code, *moment) for code in CAUSES for moment in MOMENTS], "faults")
    measured = {
        code: (CAUSES[code][0], results[index * len(MOMENTS) : (index + 1) * len(MOMENTS)])
        for index, code in enumerate(CAUSES)
    }
    outward = [time_to_soft_limit(duty) for duty in range(300, 550, 25)]
    measured["SOFT_LIMIT"] = "the cart is driven past the limit", [(FaultCode(c).name, s) for c, s in outward]
    rows = [row(code, *measured[code]) for code in sorted(measured, key=lambda code: FaultCode[code])]
    return f"""## Time from cause to brake

The controller's loop drives the real firmware on the emulated chip, on `belt`. Each cause strikes at
{len(MOMENTS)} moments of the probe, spread through the tick. Times are on the chip's clock, to 0.1 ms, until
the bridge's pins drive no more; the host answers at once, over a line with no USB delay. For a limit, the
time runs from the last sample inside it.

{table(HEADER, rows)}

A reset floats the pins, which brakes a Cytron and lets the other bridges coast. `NO_MOTION`,
`WRONG_DIRECTION`, `ENCODER_ERRORS` and `POLE_STILL` wait for evidence, so their times depend on the duty.
`HOMING_FAILED` and `POLE_NOT_HANGING` are verdicts on a whole homing, not events, and are not timed.
Where the code differs, another cutoff came first. At 0, the drive had ended already.

The same for the other parts. A stepper's time is to its last step, so it includes the ramp, which takes up to
0.1 s from this rig's top speed. Its stall comes after the probe, since it shows only against a model.

{table(["Rig", *HEADER], part_rows())}
"""
