"""Each pair of drive and angle sensor, on the real firmware: calibrated, and then stood from hanging."""

import random
import statistics
import tempfile
from pathlib import Path

from controller.rig import load_rig
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.board.wire import wired
from tests.board.wirings import RAMPAGY, STEPPER, ZJOR
from tests.bringup.blank_board import from_blank_board
from tests.bringup.calibrating import calibrated
from tests.random_rigs import PAIRS, parts_rig, with_sensor

SEEDS = range(10_100, 10_100 + scaled(20))
HOLD_TICKS = 5000
BUILDS = {
    "`kit`: the WHEELTEC IP570's wiring": load_rig("kit"),
    "zjor's wiring, on a Mega": ZJOR,
    "`belt` with an AS5600": with_sensor(wired(), "as5600", random.Random(1)),
    "Rampagy's wiring": RAMPAGY,
    "`stepper` with a potentiometer": with_sensor(STEPPER, "analog", random.Random(1)),
    "`stepper`": STEPPER,
}


def typed(name):
    rig = BUILDS[name]
    with tempfile.TemporaryDirectory() as folder:
        try:
            outcome = from_blank_board(rig, Path(folder), HOLD_TICKS)[1]["outcome"]
        except AssertionError as error:
            outcome = f"failed: {str(error).strip().splitlines()[-1]}"
    return [name, rig.board.bridge, rig.board.angle_sensor, outcome]


def stood(drive, sensor, seed):
    rig = parts_rig(seed, drive, sensor)
    result = calibrated(rig, pole_known=False, then_hold=HOLD_TICKS)
    run = {
        "held": result.outcome == "held" and result.stood_ticks >= HOLD_TICKS,
        "hit": result.hit_after_homing,
        "why": f"{drive}, {sensor}, seed {seed}: {result.finding or result.fault or result.outcome}",
    }
    if result.found:
        found, true = result.found.rig.encoders, rig.encoders
        run["scale"] = abs(found.cart_counts_per_m / true.cart_counts_per_m - 1)
        run["turn"] = abs(found.pole_counts_per_rev / true.pole_counts_per_rev - 1)
    return run


def section(builds, runs):
    def spread(pair, key):
        errors = [run[key] for run in runs[pair] if key in run]
        return f"{statistics.median(errors):.1%}, {max(errors):.1%}"

    rows = [
        [*pair, *(count(run[key] for run in runs[pair]) for key in ("held", "hit"))]
        + [spread(pair, key) for key in ("scale", "turn")]
        for pair in runs
    ]
    header = [
        "Drive",
        "Angle",
        "Held",
        "Met an end stop after homing",
        "Error in counts per metre",
        "Per turn",
    ]
    misses = "\n".join(f"- {run['why']}" for pair in runs for run in runs[pair] if not run["held"])
    return f"""## Drives and angle sensors

On the real firmware, on the emulated chip. First, `flash`, `calibrate` and `run --hold {HOLD_TICKS}` as
typed at a blank board, from a file that names only the parts, the pins and a stepper's limits.

{table(["Rig", "Bridge", "Angle", "Outcome"], builds)}

Then {len(SEEDS)} random rigs for each pair, from seed {SEEDS[0]}. Each is calibrated, homed and run from
hanging with the file that calibration wrote. It has held if its true angle then stays within 12° for
{HOLD_TICKS:,} ticks. Two in five have no end switches, so their cart's scale comes from the pole's swing. A
potentiometer has 0.5 to 3 counts of noise and a dead zone of 13° to 17°. An AS5600 has 0.2 to 2 counts and is
off centre by 1° to 2°. Both give a wild read in up to 0.5% of ticks. Errors are the median and the worst.

{table(header, rows)}

{misses and "Those that did not hold:"}

{misses}
"""


def run():
    builds = parallel(typed, [(name,) for name in BUILDS], "blank boards")
    runs = {pair: parallel(stood, [(*pair, seed) for seed in SEEDS], " ".join(pair)) for pair in PAIRS}
    return section(builds, runs)
