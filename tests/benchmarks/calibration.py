"""`upright calibrate` on miswired and broken emulated rigs."""

import random
import statistics

from controller.bringup.calibrate import POLARITIES
from tests.benchmarks.common import count, parallel, table
from tests.board.wire import wired
from tests.bringup.calibrating import MISWIRINGS, WIRES, calibrated
from tests.random_rigs import random_rig

SEEDS = range(1100, 1132)
FAULTY_SEEDS = range(1100, 1110)
FAULTS = {
    "Dead cart encoder": ({"defects": ("cart-encoder-dead",)}, "CART_ENCODER_DEAD"),
    "Dead pole encoder": ({"defects": ("pole-encoder-dead",)}, "POLE_ENCODER_DEAD"),
    "Dead motor": ({"defects": ("motor-dead",)}, "MOTOR_DEAD"),
    "Switch stuck pressed": ({"defects": ("positive-switch-open",)}, "SWITCH_STUCK"),
    "Switch that never trips": ({"defects": ("negative-switch-shorted",)}, "SWITCH_STUCK"),
    "Pole stuck upright": ({"defects": ("pole-stuck-upright",)}, "POLE_STUCK"),
    "Pole swinging by 60°": ({"start_swing_deg": 60}, "POLE_SWINGING"),
}


def miswired(seed):
    defects = MISWIRINGS[seed % len(MISWIRINGS)]
    rig = wired(random_rig(seed), defects=defects, start_position_m=random.Random(seed).uniform(-0.03, 0.03))
    result = calibrated(rig, pole_known=False, then_hold=1000)
    if result.found is None:
        return {"right": False, "held": False, "hit": result.hit_end_stop}
    found, physics = result.found, rig.physics
    agree = {
        getattr(found.rig.board, key) == (wire in defects)
        for key, wire in zip(POLARITIES, WIRES, strict=True)
    }
    return {
        "right": len(agree) == 1,  # all as wired, or all mirrored
        "held": result.outcome == "held",
        "hit": result.hit_end_stop,
        "scale": abs(found.rig.encoders.cart_counts_per_m / rig.encoders.cart_counts_per_m - 1),
        "turn": abs(found.rig.encoders.pole_counts_per_rev / rig.encoders.pole_counts_per_rev - 1),
        "dead band": abs(found.dead_band - physics.cart_friction_n / physics.max_force_n),
        "seconds": result.seconds,
    }


def broken(name, seed):
    emulator, code = FAULTS[name]
    result = calibrated(wired(random_rig(seed), **emulator), pole_known=False)
    return result.finding is not None and result.finding.code == code, result.hit_end_stop


def run():
    runs = parallel(miswired, [(seed,) for seed in SEEDS], "miswired")

    def spread(key, form):
        values = [run[key] for run in runs if key in run]
        return f"{statistics.median(values):{form}} median, {max(values):{form}} worst"

    rows = [
        ["All polarities and switches right", count(run["right"] for run in runs)],
        ["Then learned to hold 1,000 ticks", count(run["held"] for run in runs)],
        ["Hit an end stop", count(run["hit"] for run in runs)],
        ["Error in counts per metre", spread("scale", ".2%")],
        ["Error in counts per turn", spread("turn", ".2%")],
        ["Error in the dead band, of full duty", spread("dead band", ".1%")],
        ["Seconds taken", spread("seconds", ".0f")],
    ]
    faults = []
    for name in FAULTS:
        named, hit = zip(*parallel(broken, [(name, seed) for seed in FAULTY_SEEDS], name), strict=True)
        faults.append([name, count(named), count(hit)])
    return f"""## Calibration

{len(SEEDS)} random rigs on the emulated board, twice each of the 16 ways to reverse the motor and the
encoders and swap the switches. The cart starts up to 3 cm off centre, and the emulated hand turns the pole.

{table(["", "Measured"], rows)}

Each defect on {len(FAULTY_SEEDS)} random rigs, with the cart starting at the centre. A pole that comes to
rest within the 20 s wait is rightly not named.

{table(["Defect", "Named", "Hit an end stop"], faults)}
"""
