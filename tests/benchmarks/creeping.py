"""A cart's count that goes wrong for longer, or by more, than in the fault campaign."""

import math
import random
from statistics import median

from msgspec.structs import replace

from controller.control.activities.balance import SWAYING
from controller.protocol.messages import PERIOD_S
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.harness import simulate
from tests.learned import at_tick
from tests.random_rigs import imperfect_rig, parts_rig

RIGS, FIRST_SEED = 12, 3600
FROM_TICKS, WATCHED_TICKS = 2500, 30_000
DEFECTS = {
    "Drifts by 3 to 10 mm/s": ("drifts", 0.003, 0.01),
    "Drifts by 0.5 to 3 mm/s": ("drifts", 0.0005, 0.003),
    "Loses 2 to 20% of the travel one way": ("slips", 0.02, 0.2),
    "Loses 20 to 95%": ("slips", 0.2, 0.95),
    "Is sound": ("jumps", 1e-9, 1e-9),
}
SWINGS, SWING_TICKS = 100, 2000
SLIPS = [(least, most, onset) for least, most in [(0.02, 0.2), (0.2, 0.95)] for onset in ("study", "probe")]
ONSET_TICKS = {"probe": (1, 130), "study": (280, 600)}
STALL_TICKS, STALL_M = (500, 900), (0.03, 0.1)
SENSORS = {"quadrature": "Encoder", "analog": "Potentiometer"}


def harmed(rig, seed, tick, *defect):
    """Whether a fault ended it, and the speed at which it met an end stop."""
    observers = at_tick(tick, lambda run: run.plant.world.spoil("cart", *defect))
    run = simulate(rig, seed=seed, hold_ticks=200, max_ticks=tick + SWING_TICKS, observers=observers)
    for _ in range(300):
        run.plant.receive()
    return bool(run.controller.fault), run.plant.world.body.end_stop_speed_m_s


def swing(sensor, least, most, onset, seed):
    draw, rig = random.Random(f"{least} {onset} {seed}"), parts_rig(seed, "brushed", sensor)
    size, tick = draw.choice([-1, 1]) * draw.uniform(least, most), draw.randrange(*ONSET_TICKS[onset])
    return harmed(rig, seed, tick, "slips", size)


def stall(sensor, seed):
    draw, rig = random.Random(f"stall {seed}"), parts_rig(seed, "stepper", sensor)
    steps = draw.uniform(*STALL_M) * rig.encoders.cart_counts_per_m
    return harmed(rig, seed, draw.randrange(*STALL_TICKS), "loses-steps", steps)


def swing_row(trial, sensor, *arguments):
    jobs = [(sensor, *arguments, FIRST_SEED + index) for index in range(scaled(SWINGS))]
    results = parallel(trial, jobs, f"{sensor} {trial.__name__}s")
    contacts_m_s = [contact for _, contact in results if contact is not None]
    return [
        count(faulted and contact is None for faulted, contact in results),
        len(contacts_m_s),
        f"{max(contacts_m_s):.2f}" if contacts_m_s else "-",
    ]


def swing_rows():
    for sensor, name in SENSORS.items():
        for least, most, onset in SLIPS:
            loss, when = (
                f"{100 * least:.0f} to {most:.0%}",
                {"probe": "in the probe", "study": "after it"}[onset],
            )
            yield [name, loss, when, *swing_row(swing, sensor, least, most, onset)]
        loss = "A stepper: {:g} to {:g} m".format(*STALL_M)
        yield [name, loss, "after it", *swing_row(stall, sensor)]


def attempt(name, sensor, seed):
    """How long it ran on, whether a fault ended it, the speed at which it met an end stop, and its sways."""
    (defect, least, most), draw = DEFECTS[name], random.Random(f"{name} {seed}")
    rig = imperfect_rig(seed) if sensor == "quadrature" else parts_rig(seed, "brushed", sensor)
    size = draw.choice([-1, 1]) * math.exp(draw.uniform(math.log(least), math.log(most)))
    size *= rig.encoders.cart_counts_per_m if defect == "drifts" else 1
    run = simulate(
        replace(rig, track=replace(rig.track, end_switches=False)),
        seed=seed,
        max_ticks=FROM_TICKS + WATCHED_TICKS,
        observers=at_tick(FROM_TICKS, lambda run: run.plant.world.spoil("cart", defect, size)),
    )
    seconds = (run.controller.ticks - FROM_TICKS) * PERIOD_S
    sways = run.texts("learning").count(SWAYING)
    return seconds, bool(run.controller.fault), run.plant.world.body.end_stop_speed_m_s, sways


def row(name, sensor):
    jobs = [(name, sensor, FIRST_SEED + index) for index in range(scaled(RIGS))]
    results = parallel(attempt, jobs, name)
    named_s = [seconds for seconds, faulted, contact, _ in results if faulted and contact is None]
    contacts_m_s = [contact for _, _, contact, _ in results if contact is not None]
    return [
        SENSORS[sensor],
        name,
        count(faulted and contact is None for _, faulted, contact, _ in results),
        f"{median(named_s):.0f}" if named_s else "-",
        sum(sways for *_, sways in results),
        len(contacts_m_s),
        f"{max(contacts_m_s):.2f}" if contacts_m_s else "-",
    ]


def run():
    rows = [row(name, "quadrature") for name in DEFECTS]
    rows += [row(name, "analog") for name, (defect, *_) in DEFECTS.items() if defect != "drifts"]
    named, met = "A fault before any stop", ["Met a stop", "Fastest, m/s"]
    header = ["Angle", "The count", named, "After a median of, s", "Sways, in all", *met]
    swing_header = ["Angle", "Loses", "From", named, *met]
    return f"""## A count that goes wrong slowly

Rigs without end switches, from seed {FIRST_SEED}: imperfect ones with an encoder, and plain ones with a
potentiometer. The cart's count fails after {FROM_TICKS * PERIOD_S:g} s, when the pole stands. The run goes on
for up to {WATCHED_TICKS * PERIOD_S / 60:g} minutes. The rest were still standing by then, or had given up.

{table(header, rows)}

Random rigs from hanging; three in five have end switches. From a random tick, a brushed motor's count loses a
share of the travel one way, or a stepper loses steps once.
A run ends with a fault, with a hold of 2 s, or
{SWING_TICKS * PERIOD_S:g} s later.

{table(swing_header, list(swing_rows()))}"""
