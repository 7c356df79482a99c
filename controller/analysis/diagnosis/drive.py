"""Causes between the duty and the cart: delay, backlash, and a count that parts from the cart."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from controller.analysis.diagnosis.finding import Clue, Finding, Plot, pooled
from controller.analysis.diagnosis.stretch import POLE, SLIPPING, Stretch, correlations, without
from controller.codec import Array
from controller.model.dynamics import MAX_DELAY_TICKS
from controller.model.fit import cart_rows, fit_cart
from controller.model.regression import Regression
from controller.model.rows import Rows
from controller.model.work import Work
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.safety.response import LEAST_JUMP_M
from controller.safety.slip_evidence import MOST_SLIP, SURE
from controller.safety.slip_fit import fit_slip, slip_columns

LONGEST_DELAY_TICKS = 30
LATE_TICKS = 5
DELAY_ADVICE = (
    "Turn off any ramp, soft start or input filter in the motor's driver, and any filter or queue between "
    "the encoders and the link."
)
FOLLOWS = 0.9
"""The correlation from which the cart is taken to answer the duty."""

PLAYS_M = (0.002, 0.004, 0.007, 0.011, 0.016, 0.023, 0.033, 0.048)
COASTING_M_S2 = 1.5
"""How fast a slack cart is taken to slow. The fit's own scale makes up for an error in it."""
PLAY_EXPLAINS = 0.36
LEAST_PLAY_M = 0.005
UNLOADED_S, QUICK_WINDOW_S = 0.025, 0.03
"""A drive that pulls a cart has a longer time constant than the first. The second is the fit's window."""
PLAY_ADVICE = "Tighten the belt, its clamps and the pulley's set screw, and check the gearbox for play."

SKIP_SIDE_TICKS, SKIP_TICKS = 12, 4
LEAST_SKIP_M, SKIP_CLEARANCE = 0.003, 12.0
"""A skip is this many times what its shape leaves unexplained."""
LEAST_SLIP, SLIP_SPEED_M_S = 0.03, 0.08
"""Unless the cart goes this fast both ways, the pivot's friction could pass for slip."""
SWITCH_SLACK_M = 0.01


def measure_delay(stretch: Stretch) -> Work[Clue | None]:
    """In ticks: the age of the duty that best explains the cart's acceleration."""
    rows = stretch.rows
    cart = cart_rows(rows, stretch.pole_per_m, stretch.zero_rad, 0)
    yield 0.0
    duties = np.pad(stretch.motion.duty[:-1], (LONGEST_DELAY_TICKS, 0), "edge")
    felt = sliding_window_view(duties, len(rows.direction))[::-1] * np.abs(rows.direction)
    smooth = rows.smooth(rows.acceleration, *(felt[:, 1:] + felt[:, :-1]))
    yield 0.0
    left = without(cart[:, [0, 2, 3, 4]], smooth)
    match = correlations(left[:, 0], left[:, 1:])
    # Under steps that alternate, a motor that is wired backwards looks half a period late.
    if not match[best := int(match.argmax())] > max(FOLLOWS, -match[:LATE_TICKS].min()):
        return None
    lines = {"": ((1 + np.arange(len(match))) * PERIOD_S * 1e3, match)}
    plot = Plot("Time from a sample to the cart's answer (ms)", "Correlation with the duty", lines)
    return Clue(best, 1 / (np.abs(cart[:, 5]).mean() + 1e-9), plot)


def judge_delay(clues: Sequence[Clue]) -> Finding | None:
    if not clues or (clue := pooled(clues)).size < LATE_TICKS:
        return None
    return Finding(
        "DELAY",
        f"The cart answers {(1 + clue.size) * PERIOD_S * 1e3:.0f} ms after a sample. A prompt rig takes 10 "
        f"to 30 ms, and the controller can allow for {(1 + MAX_DELAY_TICKS) * PERIOD_S * 1e3:.0f} at most.",
        DELAY_ADVICE,
        clue.plot,
    )


def slack_m(motor_m: list[float], play_m: float) -> list[float]:
    """How far the motor is ahead of a cart that coasts until it is caught at either end of the play."""
    half_m, slowing_m = play_m / 2, COASTING_M_S2 * PERIOD_S**2
    cart_m, step_m, last_m, ahead_m = motor_m[0], 0.0, motor_m[0], []
    for now_m in motor_m:
        step_m = (
            step_m - slowing_m if step_m > slowing_m else step_m + slowing_m if step_m < -slowing_m else 0
        )
        cart_m += step_m
        if not -half_m <= now_m - cart_m <= half_m:
            cart_m, step_m = now_m - math.copysign(half_m, now_m - cart_m), now_m - last_m
        ahead_m.append(now_m - cart_m)
        last_m = now_m
    return ahead_m


def measure_play(stretch: Stretch) -> Work[Clue]:
    """In metres; 0 unless play explains much of the residual, beyond what an elastic belt would."""
    rows, motor_m, slacks = stretch.rows, stretch.motion.position_m.tolist(), []
    for play_m in PLAYS_M:
        slacks.append(slack_m(motor_m, play_m))
        if len(slacks) % 4 == 0:
            yield 0.0
    known = rows.smooth(stretch.pull_m_s2, stretch.cos, stretch.stretching, rows.rate, np.sign(rows.rate))
    yield 0.0
    effects = np.diff(slacks, 2) / PERIOD_S**2 * stretch.cos
    smooth = rows.smooth(stretch.residual_m_s2, *effects)
    yield 0.0
    left = without(known, smooth)
    match = correlations(left[:, 0], left[:, 1:])
    residual, effect = left[:, 0], left[:, 1 + (best := int(match.argmax()))]
    scale = residual @ effect / (effect @ effect + 1e-18)
    time_s = stretch.time_s[: len(residual)]
    lines = {"Felt by the pole, and not counted": (time_s, residual), "Due to play": (time_s, scale * effect)}
    size_m = scale * PLAYS_M[best] if match[best] > math.sqrt(PLAY_EXPLAINS) and scale < 2 else 0.0
    return Clue(size_m, 1 / (rows.speed.std() + 1e-9) ** 0.5, Plot("Time (s)", "Acceleration (m/s²)", lines))


def judge_play(clues: Sequence[Clue], skips: Sequence[Clue]) -> Finding | None:
    """A belt that skips to and fro can look like play, but not in every stretch."""
    slack = [clue for clue in clues if clue.size >= LEAST_PLAY_M]
    if not slack or len(slack) < len(clues) * (2 / 3 if len(skips) > 1 else 1 / 3):
        return None
    clue = pooled(slack)
    return Finding(
        "BACKLASH",
        f"At each reversal the cart's count moves about {clue.size * 1e3:.0f} mm before the pole feels it, "
        f"in {len(slack)} of {len(clues)} stretches; a sound drive has under {LEAST_PLAY_M * 1e3:g} mm.",
        PLAY_ADVICE,
        clue.plot,
    )


def _skip_shapes() -> Array:
    """A step, and all that a slow error or a push on the pole could add to it."""
    side = np.arange(SKIP_SIDE_TICKS) + (SKIP_TICKS + 1) / 2
    time = np.concatenate([-side[::-1], side]) / SKIP_SIDE_TICKS
    return np.column_stack([np.sign(time) / 2, time**0, time, np.abs(time), time**2])


SKIP_SHAPES = _skip_shapes()
SKIP_FIT = np.linalg.pinv(SKIP_SHAPES)


def measure_skip(stretch: Stretch) -> Work[Clue | None]:
    """In metres: the clearest step that the count made and the pole did not feel."""
    span = 2 * SKIP_SIDE_TICKS + SKIP_TICKS
    windows_m = sliding_window_view(stretch.gap_m, span)
    sides_m = np.delete(windows_m, range(SKIP_SIDE_TICKS, SKIP_SIDE_TICKS + SKIP_TICKS), axis=1)
    fits = sides_m @ SKIP_FIT.T
    misfits_m = (sides_m - fits @ SKIP_SHAPES.T).std(axis=1)
    clear = np.abs(fits[:, 0]) > np.maximum(LEAST_SKIP_M, SKIP_CLEARANCE * misfits_m)
    yield 0.0
    # It must be sudden, and be in the cart's count: the pole's can jump too, or go unread.
    kicks_m, counted_m = (
        sliding_window_view(each * PERIOD_S**2, span)[:, SKIP_SIDE_TICKS - 1 : 1 - SKIP_SIDE_TICKS]
        for each in (stretch.residual_m_s2, stretch.rows.acceleration * stretch.cos)
    )
    clear &= np.abs(kicks_m).max(axis=1) > np.abs(fits[:, 0]) / (SKIP_TICKS + 1)
    clear &= (kicks_m * counted_m).sum(axis=1) > 0.5 * (kicks_m**2).sum(axis=1)
    clear &= sliding_window_view(stretch.motion.joined[2:], span).all(axis=1)
    if not clear.any():
        return None
    best = int((clear * np.abs(fits[:, 0]) / (misfits_m + 1e-9)).argmax())
    lean = stretch.cos[best + span // 2]
    readings = len(set(stretch.rows.angle[best + SKIP_SIDE_TICKS : best + span]))
    if abs(lean) < 0.5 or readings < 3:  # neither a level pole nor a dead sensor feels the cart
        return None
    shown_m = (sides_m[best] - SKIP_SHAPES[:, 1:] @ fits[best, 1:]) / lean
    time_s = np.delete(stretch.time_s[best : best + span], range(SKIP_SIDE_TICKS, span - SKIP_SIDE_TICKS))
    plot = Plot("Time (s)", "Count ahead of the cart (mm)", {"": (time_s, shown_m * 1e3)})
    return Clue(abs(fits[best, 0] / lean), misfits_m[best] + 1e-9, plot)


def measure_slip(stretch: Stretch, fit: Regression) -> Clue | None:
    """The count's error, as a share of its travel both ways."""
    if min(stretch.rows.speed.max(), -stretch.rows.speed.min()) < SLIP_SPEED_M_S:
        return None
    return _slip_clue(
        stretch, fit.values[SLIPPING] / fit.values[POLE], fit.error(SLIPPING) / fit.values[POLE]
    )


def _slip_clue(stretch: Stretch, share: float, error: float) -> Clue:
    position_m = stretch.motion.position_m
    true_m = position_m - share * np.abs(np.diff(position_m, prepend=position_m[0])).cumsum()
    lines = {
        "Counted": (stretch.time_s, position_m[1:-1]),
        "Felt by the pole": (stretch.time_s, true_m[1:-1]),
    }
    return Clue(share, error, Plot("Time (s)", "Position (m)", lines))


def judge_slips(skips: Sequence[Clue], slips: Sequence[Clue], rig: Rig) -> Finding | None:
    if sum(clue.size for clue in skips) > 2 * LEAST_SKIP_M:  # once, a soft belt can stretch like a small skip
        clue, times = pooled(skips), f"{len(skips)} times" if len(skips) > 1 else "once"
        evidence = (
            f"The cart's count stepped by about {clue.size * 1e3:.0f} mm, {times}, and the pole felt nothing."
        )
    elif slips and abs((clue := pooled(slips)).size) > max(LEAST_SLIP, 4 * clue.error):
        evidence = _slip_evidence(clue)
    else:
        return None
    return Finding("CART_SLIPS", evidence, _slip_advice(rig), clue.plot)


def _slip_evidence(clue: Clue) -> str:
    return (
        f"For each metre counted, the count runs {abs(clue.size) * 1e3:.0f} ± "
        f"{clue.error * 1e3:.0f} mm further to the {'positive' if clue.size > 0 else 'negative'} side than "
        "the pole feels."
    )


def judge_fault(stretch: Stretch, code: str, reach_m: Sequence[float], rig: Rig) -> Finding | None:
    """A cause that trips a cutoff at once leaves only the last samples to go by."""
    rows, position_m = stretch.rows, stretch.motion.position_m
    plot = Plot("Time (s)", "Counted position (m)", {"": (stretch.time_s + PERIOD_S, position_m[2:])})
    jump_m = np.abs(rows.acceleration[-3:]).max() * PERIOD_S**2
    kick_m = np.abs(rows.angular_acceleration[-3:]).max() * PERIOD_S**2 / stretch.pole_per_m
    if code == "COUNT_JUMP" and jump_m > max(2 * kick_m, LEAST_JUMP_M):
        evidence = f"The cart's count jumped by about {jump_m * 1e3:.0f} mm, and the pole did not feel it."
        return Finding("CART_SLIPS", evidence, _slip_advice(rig), plot)
    if code == "COUNT_JUMP":
        slip, error = fit_slip(slip_columns(stretch.motion, stretch.pole_per_m, stretch.zero_rad))
        if abs(slip) > MOST_SLIP + SURE * error:
            clue = _slip_clue(stretch, -slip, error)
            return Finding("CART_SLIPS", _slip_evidence(clue), _slip_advice(rig), clue.plot)
    if code == "END_SWITCH" and (short_m := rig.track.half_length_m - abs(position_m[-1])) > SWITCH_SLACK_M:
        advice = (
            f"{_slip_advice(rig)} If the cart is not at the switch, the switch's wire has opened instead."
        )
        if reach_m[bool(position_m[-1] > 0)] < abs(position_m[-1]) + SWITCH_SLACK_M:
            advice += " If it is, and nothing is loose, track.half_length_m is too large."
        evidence = f"An end switch opened with the count {short_m * 1e3:.0f} mm short of the end."
        return Finding("CART_SLIPS", evidence, advice, plot)
    if code == "STEPS_LOST" and rig.board.stepper:
        evidence = "The motor was given steps that the pole did not feel."
        return Finding("CART_SLIPS", evidence, _slip_advice(rig), plot)
    if code == "WRONG_DIRECTION" and (waited_ticks := _first_wait_ticks(stretch, rig)) > LATE_TICKS:
        evidence = (
            f"The cart stood for {waited_ticks * PERIOD_S * 1e3:.0f} ms under a steady duty, then leapt off."
        )
        return Finding("DELAY", evidence, DELAY_ADVICE, plot)
    if code == "POLE_STILL" and sum(reach_m) < PLAYS_M[-2] and not rig.board.stepper:
        drag_per_s = fit_cart(Rows(stretch.motion, QUICK_WINDOW_S), 0.0, 0.0, 0.0).values[0]
        if drag_per_s * UNLOADED_S > 1:
            evidence = (
                f"The count moved over {sum(reach_m) * 1e3:.0f} mm that the pole did not feel. It reached "
                f"each speed in {1e3 / drag_per_s:.0f} ms, as a motor does with no cart to pull."
            )
            return Finding(
                "BACKLASH", evidence, f"{PLAY_ADVICE} If the cart did move, check the pole's sensor.", plot
            )
    return None


def _first_wait_ticks(stretch: Stretch, rig: Rig) -> int:
    """From the last step of the duty to the cart's first count; 0 if it only crept, as against friction."""
    position_m, duty = stretch.motion.position_m, stretch.motion.duty
    start = int((position_m != position_m[0]).argmax())
    steps = np.flatnonzero(np.abs(np.diff(duty[:start])) > 0.02)
    leap_counts = np.ptp(position_m[start : start + 4]) * rig.encoders.cart_counts_per_m
    return start - int(steps[-1]) - 2 if len(steps) and leap_counts > 2.5 else 0


def _slip_advice(rig: Rig) -> str:
    if rig.board.stepper:
        return "Lower limits.acceleration_m_s2 or raise the stepper's current, and tighten the belt."
    return "Tighten the belt and the set screws of the pulley and the cart's encoder, or lower limits.duty."
