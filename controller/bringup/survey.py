"""Once the cart's scale is roughly known: shuttling for a finer one and the dead band, then the two ends."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from controller.bringup.session import CalibrationSession, Finding
from controller.control.ends import CREEP_ZONE_M, EndSearch
from controller.control.hanging import HangingFit
from controller.control.leg import Leg
from controller.control.move import STOPPING_M, SWITCHES, Move, creep_m_s, safe_speed_m_s
from controller.control.throttle import MOVING_M_S
from controller.model.fit import fit_cart
from controller.model.history import Motion
from controller.model.rows import Rows
from controller.model.shooting import Unknown, shoot
from controller.model.windows import pole_problem, pole_unknowns, tiled
from controller.protocol.faults import Fault, FaultCode
from controller.protocol.messages import PERIOD_S, Command, Status

SHUTTLE_LEGS, SHUTTLE_M_S = 12, 0.3
STEADY_SHARES = (1.0, 1.0, 1.0, 1.0, 0.35, 0.35, 0.35, 0.35)
"""Long legs at two speeds: the duty that they take, carried down to no speed, is the dead band."""
STEADY_S = 1.0
STEADY_TICKS = 200
STEADY_WINDOW_S = 0.3
"""Long, so that a motor's lag and a belt's slack do not pass for friction."""
SHUTTLE_SHARE = 0.3
LEG_PERIODS = 0.25
"""Legs this short, in periods of the pole, stay clear of its resonance."""
SCALE_WINDOW_S = 1.5
CREEP_SHARE = 0.03
"""Slack in the belt biases the scale that the pole gives, by about this much at worst."""
MARGIN_M = 0.012
"""How far the cart may creep beyond where a switch should be."""
SENSOR_SHARE = 0.05
"""A magnet that is off centre, or a potentiometer that is not linear, biases it by this much more."""
PUSH_WAIT_S = 20.0


def shuttle(session: CalibrationSession, middle_m: float, pole: HangingFit) -> None:
    """Creep over the stretch, which also tries the brake. Then go to and fro in short legs and long ones."""
    rig = session.rig
    reach_m = SHUTTLE_SHARE * rig.track.half_length_m

    def leg(move: Move, beyond_m: float = 0.0) -> Move:
        move.direction = -1 if session.cart.position_m > middle_m else 1
        move.to_m = middle_m + move.direction * (reach_m + beyond_m)
        attempt = Leg(move)
        while isinstance(result := attempt.advance(session.now, rig, session.cart), Command):
            session.tick(result)
        if result is not None:
            raise Finding(result.code, result.message)
        session.require_clear_of_switches()
        if attempt.contact_m is not None:
            raise Finding(
                "NOT_CENTRED",
                "The cart met a stop early, and no end switch tripped. Put the cart in the middle, "
                "try any switches with `upright doctor`, and try again.",
            )
        return attempt.move

    slow_m_s = creep_m_s(rig) * (1 - CREEP_SHARE - pole.uncertainty)
    creeps = [leg(Move(1, slow_m_s), STOPPING_M) for _ in range(2)]
    speed_m_s = min(safe_speed_m_s(min(move.measured_braking_m_s2(rig) for move in creeps), rig), SHUTTLE_M_S)
    for _ in range(SHUTTLE_LEGS):
        leg(Move(1, speed_m_s, until_ticks=LEG_PERIODS * math.tau / pole.frequency_rad_s / PERIOD_S))
    for share in STEADY_SHARES:
        steady_m_s = max(share * min(speed_m_s, 2 * reach_m / STEADY_S), 2 * MOVING_M_S)
        leg(Move(1, steady_m_s, until_ticks=STEADY_TICKS))


def refine_scale(rough: HangingFit, motion: Motion, counts_per_m: float) -> HangingFit:
    """By shooting, which unlike a fit to differences does not magnify the encoders' rounding.

    `counts_per_m` is the scale that `motion` is in.
    """
    gain = counts_per_m / rough.counts_per_m
    unknowns = [*pole_unknowns(rough.pole_per_m, 0.0), Unknown(gain, gain, gain / 2, 2 * gain)]
    problem = pole_problem(tiled(motion, SCALE_WINDOW_S), longest_step_s=PERIOD_S)
    pole_per_m, _, _, gain = shoot(problem, unknowns).values.tolist()
    return replace(rough, pole_per_m=pole_per_m, counts_per_m=counts_per_m / gain)


def dead_band(motion: Motion, pole: HangingFit) -> float:
    rows = Rows(motion, STEADY_WINDOW_S)
    fits = [fit_cart(rows, pole.pole_per_m, 0.0, delay) for delay in (0, 1, 2, 3)]
    _, gain, friction, *_ = min(fits, key=lambda fit: fit.unexplained).values.tolist()
    return float(friction / gain)


def find_ends(
    session: CalibrationSession, middle_m: float, doubt: float, tell: Callable[[str], None]
) -> float:
    """Steps homing's search, and puts right what would fail it. Returns the switches' distance."""
    half_m, board = session.rig.track.half_length_m, session.rig.board
    # No hand can push a stepper's cart the rest of the way, so it gets that much more room too.
    unsure_m = 2 * half_m * SENSOR_SHARE * (board.stepper or board.angle_sensor != "quadrature")
    early_m = 2 * half_m * (CREEP_SHARE + doubt) + CREEP_ZONE_M + unsure_m
    direction = 1 if session.cart.position_m > middle_m else -1
    search = EndSearch(direction, early_m, MARGIN_M + unsure_m, middle_m)
    tell("Finding the ends of the track.")
    _touch_switches(session, search, tell)
    while isinstance(result := search.advance(session.now, session.rig, session.cart), Command):
        session.tick(result)
    if result is not None:
        raise Finding(result.code, result.message)
    return search.span_m


def _touch_switches(session: CalibrationSession, search: EndSearch, tell: Callable[[str], None]) -> None:
    half_m = session.rig.track.half_length_m
    if not _reach_next_switch(session, search):
        raise Finding(
            "SWITCH_STUCK",
            f"No end switch tripped within {half_m:g} m of where the cart began. Check the track's length, "
            "begin with the cart in the middle, and try both switches with `upright doctor`.",
        )
    other_pin = session.wiring.pin(
        "switch_positive" if session.pressed == Status.SWITCH_NEGATIVE else "switch_negative"
    )
    other_switch = SWITCHES[search.direction]
    if session.pressed == other_switch:
        session.revise(board={"swap_switches": True})
    if not _reach_next_switch(session, search):
        free = search.leg.contact_m is None and not session.rig.board.stepper
        if free:
            tell(
                "The cart should have reached the other switch. Push it on gently by hand until that clicks."
            )
        if not free or not session.wait(PUSH_WAIT_S, until=lambda: session.pressed):
            raise Finding(
                "SWITCH_STUCK",
                f"The end switch on {other_pin} did not trip {2 * half_m:.3g} m from the other one: it is "
                "stuck or shorted, or the track is longer than you said. Try it with `upright doctor`.",
            )
        search.add_end(session.cart.tripped_at_m, session.rig, session.cart)
    if session.pressed != other_switch:
        raise Finding(
            "SWITCH_STUCK", f"The switch that is not on {other_pin} tripped twice. Check both wires."
        )


def _reach_next_switch(session: CalibrationSession, search: EndSearch) -> bool:
    """False if the cart stopped where the search gives up."""
    found = len(search.ends_m)
    while True:
        result = search.advance(session.now, session.rig, session.cart)
        reached = len(search.ends_m) > found
        if (reached or session.now.fault) and session.pressed not in SWITCHES.values():
            raise Finding(
                "SWITCH_STUCK",
                "An end switch opened and closed again, or both opened at once. "
                "Look for a loose or shared wire.",
            )
        if isinstance(result, Fault) and result.code != FaultCode.HOMING_FAILED.name:
            raise Finding(result.code, result.message)
        if isinstance(result, Fault) and not reached and search.leg.move.slid_m is None:
            raise Finding("SWITCH_STUCK", result.message)
        if reached or not isinstance(result, Command):
            return reached
        session.tick(result)
