"""Fits logs with the same columns together, and a few of them alone, to see whether they tell one story."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from controller.analysis.identification.fitting import (
    MAX_MISFIT,
    CartFit,
    PoleFit,
    fit_cart,
    fit_pole,
    is_varied,
)
from controller.analysis.identification.log import Log, evenly_sampled
from controller.codec import Array
from controller.errors import InputError
from controller.model.history import Motion
from controller.model.rows import PoorData

T = TypeVar("T")

MOST_ALONE = 4
MOST_STRAY_SHARE = 0.25
MOST_LISTED = 20


class Fits(NamedTuple):
    """Of one log, or of several together. Each part has its fit, or why there is none."""

    names: list[str]
    cart: CartFit | str
    pole: PoleFit | str


def fit_logs(logs: Mapping[str, Log]) -> tuple[list[Fits], dict[str, str]]:
    """The fits, and why some logs were left out of their pool."""
    pools: dict[tuple[bool, ...], dict[str, Motion]] = defaultdict(dict)
    fits, left_out = [], {}
    for name, log in logs.items():
        try:
            motion = evenly_sampled(log)
        except PoorData as cause:
            left_out[name] = str(cause)
        else:
            pools[tuple(column is None for column in log[:4])][name] = motion
    for motions in pools.values():
        period_s = statistics.median_low(motion.period_s for motion in motions.values())
        for name in [name for name, motion in motions.items() if motion.period_s != period_s]:
            try:
                motions[name] = evenly_sampled(logs[name], period_s)
            except PoorData as cause:
                left_out[name] = str(cause)
                del motions[name]
        fits += _fit_pool(motions, logs[next(iter(motions))], left_out)
    return fits, left_out


def _fit_pool(motions: dict[str, Motion], like: Log, left_out: dict[str, str]) -> list[Fits]:
    """`like` is one of the logs. Adds to `left_out`."""
    if len(motions) == 1:
        return [_fit(motions, like)]
    pool = _fit(motions, like, strict=False)  # a stray may be what spoils its prediction
    misfits = dict(zip(motions, _misfits(pool, motions), strict=True))
    # One step cannot tell force from friction, so alone it has nothing to disagree about.
    steps = {name for name, motion in motions.items() if not is_varied(motion.duty[motion.duty != 0])}
    whole = [name for name in motions if like.angle_rad is not None or name not in steps]
    alone = [_fit({name: motions[name]}, like) for name in _extremes(whole, misfits)]
    if isinstance(pool.cart, str) and isinstance(pool.pole, str):
        return [pool, *alone]

    kept = [name for name, misfit in misfits.items() if misfit <= MAX_MISFIT]
    strays = [name for name, misfit in misfits.items() if misfit > MAX_MISFIT]
    if len(stray_steps := [n for n in strays if n not in whole]) > MOST_STRAY_SHARE * len(kept + strays):
        raise InputError(
            f"the logs disagree: the fit of them all is off by more than {MAX_MISFIT:.0%} of the motion in "
            f"{listed(stray_steps)}. Give only logs of one rig, with the motor's signed duty as the command"
        )
    for name in motions:
        if name in strays:
            left_out[name] = f"the fit of all the logs is off by over {MAX_MISFIT:.0%} of its motion"
        elif name not in kept:
            left_out[name] = "it moves too little, or too briefly, beside the others"
    if len(kept) < len(motions) or (isinstance(pool.cart, CartFit) and pool.cart.test.misfit > MAX_MISFIT):
        return [_fit({name: motions[name] for name in kept}, like), *alone] if kept else alone
    return [pool, *alone]


def _misfits(pool: Fits, motions: Mapping[str, Motion]) -> Array:
    """For each log, the worse of the cart's and the pole's. NaN where neither is known."""
    ends = np.cumsum([len(motion.duty) for motion in motions.values()])
    with np.errstate(all="ignore"):
        parts = [fit.predictor.misfits(ends) for fit in (pool.cart, pool.pole) if not isinstance(fit, str)]
    return np.asarray(np.fmax.reduce([np.full(len(ends), np.nan), *parts]))


def _extremes(names: list[str], misfits: Mapping[str, float]) -> list[str]:
    """Those that the pool's fit suits worst, and the one that it suits best: the likeliest to disagree."""
    ranked = sorted((name for name in names if misfits[name] >= 0), key=lambda name: -misfits[name])
    ranked[MOST_ALONE - 1 : -1] = []
    return [*ranked, *(name for name in names if np.isnan(misfits[name]))][:MOST_ALONE]


def _fit(motions: Mapping[str, Motion], like: Log, strict: bool = True) -> Fits:
    names, parts = list(motions), list(motions.values())
    position_m, angle_rad, duty, joined = (np.concatenate([part[i] for part in parts]) for i in range(4))
    motion = Motion(position_m, angle_rad, duty, joined, parts[0].period_s)
    free = joined & ~(np.roll(duty != 0, 1) & (like.position_m is None))
    pole: PoleFit | str
    if like.angle_rad is None:
        pole = f"that takes an angle column; {like.seen}"
    elif not free.any():
        pole = "its cart is driven throughout, so that takes a position column"
    else:
        pole = _attempt(lambda: fit_pole(motion._replace(joined=free), like.angle_zero))
    if like.duty is None or like.position_m is None:
        return Fits(names, f"that takes a command column and a position column; {like.seen}", pole)
    cart = _attempt(lambda: fit_cart(motion, None if isinstance(pole, str) else pole, strict))
    return Fits(names, cart, pole)


def _attempt(fit: Callable[[], T]) -> T | str:
    try:
        with np.errstate(all="ignore"):  # a wild guess may overflow; it then loses to a better one
            return fit()
    except PoorData as cause:
        return str(cause)
    except np.linalg.LinAlgError:
        return "its motion never varies; log it as it speeds up and slows down"


def listed(names: Iterable[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def reasons(passed_over: Mapping[str, str]) -> Iterator[str]:
    """A line for each reason, with the logs that it applies to."""
    names = defaultdict(list)
    for name, why in passed_over.items():
        names[why].append(name)
    return (f"{listed(each, MOST_LISTED)}: {why}" for why, each in names.items())


def refusal(cause: str, passed_over: Mapping[str, str]) -> InputError:
    return InputError("\n".join([cause, *reasons(passed_over)]))
