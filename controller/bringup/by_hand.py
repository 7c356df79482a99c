"""The part of calibration in which the motor is off and a person moves the pole."""

import math

import numpy as np

from controller.bringup.session import CalibrationSession, Finding
from controller.protocol.messages import TURN_POLE, Action, Command, Sample, Status
from controller.safety.stillness import Stillness

STILL_WAIT_S = 20.0
TURN_WAIT_S = 60.0
QUIET_TICKS = 200
"""Longer than a swing, and than a person pauses in the middle of a turn."""
QUIET_DEG = 1.0
"""Nobody can leave a free pole quite still."""
FEWEST_COUNTS = 64
LISTEN_TICKS, MAX_MARKED_SHARE = 100, 0.2
NOISE_TICKS, KNOWN_STILL_TICKS = 300, 60
USUAL_LINES = (
    100,
    128,
    200,
    250,
    256,
    300,
    360,
    400,
    500,
    512,
    600,
    1000,
    1024,
    2000,
    2048,
    2500,
    4096,
    5000,
)
SNAP_SHARE = 0.004


def check_inputs(session: CalibrationSession) -> None:
    wiring = session.wiring
    if session.now.status & Status.EMERGENCY_STOP:
        raise Finding(
            "EMERGENCY_STOP",
            f"The emergency stop is open. Release it; if there is none, connect "
            f'{wiring.pin("emergency_stop")} to GND, or flash with board.pins.emergency_stop = "none".',
        )
    for bit, job in [
        (Status.SWITCH_NEGATIVE, "switch_negative"),
        (Status.SWITCH_POSITIVE, "switch_positive"),
    ]:
        if session.pressed & bit:
            raise Finding(
                "SWITCH_STUCK",
                f"The end switch on {wiring.pin(job)} reads as pressed. If the cart is in the middle, it is "
                f"stuck or miswired: {wiring.contact(job)}.",
            )


def check_angle_sensor(session: CalibrationSession) -> None:
    session.rest(LISTEN_TICKS)
    marked = sum(bool(sample.status & Status.NO_ANGLE) for sample in session.history[-LISTEN_TICKS:])
    if marked > MAX_MARKED_SHARE * LISTEN_TICKS:
        raise Finding(
            "NO_ANGLE",
            f"The angle sensor gave no reading in {marked} of {LISTEN_TICKS} ticks. "
            f"{session.wiring.angle_advice}.",
        )


def noise_counts(session: CalibrationSession) -> float:
    """The rms while the pole hangs still, less that of rounding. A run's own meter is rougher."""
    session.rest(NOISE_TICKS - KNOWN_STILL_TICKS)
    read = [s.pole_counts for s in session.history[-NOISE_TICKS:] if not s.status & Status.NO_ANGLE]
    power = float(np.square(np.diff(read, 2)).sum()) / 6 / max(len(read) - 2, 1)
    return round(math.sqrt(max(power - 1 / 12, 0.0)), 2)


def _observe(rest: Stillness, session: CalibrationSession, counts_per_rev: int) -> None:
    """A count that is held for want of a reading is no sign of rest."""
    if not (reading := session.reading).blind_ticks:
        rest.observe(reading.steady_counts, QUIET_DEG, counts_per_rev, 1, reading.band_counts)


def await_still_pole(session: CalibrationSession, counts_per_rev: int) -> Stillness:
    rest = Stillness()

    def is_still() -> bool:
        _observe(rest, session, counts_per_rev)
        return rest.ticks >= QUIET_TICKS

    if not session.wait(STILL_WAIT_S, is_still):
        raise Finding(
            "POLE_SWINGING",
            f"The pole is still swinging after {STILL_WAIT_S:g} s. Steady it by hand, and try again.",
        )
    return rest


def await_turn(session: CalibrationSession, start_counts: int) -> int:
    """The count at which the pole hangs after one turn."""
    rest = Stillness()

    def has_turned() -> bool:
        turn_counts = abs(session.now.pole_counts - start_counts)
        _observe(rest, session, turn_counts)
        return turn_counts >= FEWEST_COUNTS and rest.ticks >= QUIET_TICKS

    if session.wait(TURN_WAIT_S, has_turned, _ask_for_turn):
        # That stretch began with the end of the turn, which biases its middle, so take another.
        return await_still_pole(session, abs(rest.middle_counts - start_counts)).middle_counts
    seen = [sample.pole_counts for sample in session.history]
    moved = max(seen) - min(seen)
    if moved < FEWEST_COUNTS:
        raise Finding(
            "POLE_ENCODER_DEAD",
            f"The pole's encoder moved through {moved:.0f} counts in {TURN_WAIT_S:g} s. If you turned it, "
            "it is dead: check its supply, its lines and its coupling.",
        )
    raise not_one_turn()


def usual_size(counts: int) -> int:
    """The usual size of encoder that is near, if one is."""
    usual = min((4 * lines for lines in USUAL_LINES), key=lambda size: abs(size - counts))
    return usual if abs(usual - counts) <= SNAP_SHARE * usual else counts


def not_one_turn() -> Finding:
    return Finding(
        "POLE_SWINGING",
        f"The pole was not at rest one turn further on within {TURN_WAIT_S:g} s. "
        "Turn it once round, steady it by hand, and let it hang.",
    )


def _ask_for_turn(sample: Sample) -> Command:
    return Command(sample.session, sample.tick, Action.PLACE.value, argument=TURN_POLE)
