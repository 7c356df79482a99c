"""The model of the rig. Its constants are fitted to the samples, never told.

x'' = -drag x' + gain u - friction sign(x') + bias + reaction (θ'² sin θ - θ'' cos θ)
θ'' = pole (g sin θ - x'' cos θ) - damping θ'
"""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from controller.codec import Array
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2

MAX_DELAY_TICKS = 6
MAX_COUPLING = 0.85
"""`reaction * pole` is the share of the moving mass that swings, so it is below 1."""
LEAST_COUPLING, USUAL_COUPLING = 0.02, 0.15
"""A pole may have the second whatever the fit says, since a probe that barely swings it shows no reaction."""
SHORTEST_COAST_S, LONGEST_COAST_S = 0.03, 3.0
DRY_COAST_S = 0.3
"""A rocking pole defeats dry friction, so that is trusted to shorten only a coast longer than this."""
LEAST_SPEED_M_S = 0.4
"""What it takes to raise and catch a pole. Even a cart that cannot stop from this speed is allowed it."""


class State(NamedTuple):
    """The angle is zero upright, within ±π. A learner's position is measured from the cart's target."""

    position_m: float
    speed_m_s: float
    angle_rad: float
    rate_rad_s: float


class Maths(NamedTuple):
    """The model runs on one state in the loop, and on thousands in imagination."""

    sin: Callable[[Any], Any]
    cos: Callable[[Any], Any]
    clip: Callable[[Any, Any, Any], Any]


def clip(value: float, low: float, high: float) -> float:
    """NaN passes through, for the safety layer to find."""
    return low if value < low else high if value > high else value


ONE = Maths(math.sin, math.cos, clip)
MANY = Maths(np.sin, np.cos, np.clip)
Four = tuple[Any, Any, Any, Any]
"""Position, speed, angle and rate: floats, or arrays of one shape."""


def dot(gains: Four, state: Four) -> float:
    return float(sum(map(operator.mul, gains, state)))


def longest_coast_s(slow_coast_s: float, fence_m: float) -> float:
    """The most that a stopping distance may assume, for a cart that coasts this long from LEAST_SPEED_M_S."""
    cannot_stop = min(slow_coast_s, LONGEST_COAST_S) * LEAST_SPEED_M_S > fence_m
    return fence_m / LEAST_SPEED_M_S if cannot_stop else LONGEST_COAST_S


class Model(Struct, frozen=True):
    drag_per_s: Annotated[float, Meta(ge=0, le=1e4)]
    gain_m_s2: Annotated[float, Meta(gt=0, le=1e5)]
    friction_m_s2: Annotated[float, Meta(ge=0, le=1e5)]
    bias_m_s2: Annotated[float, Meta(ge=-1e5, le=1e5)]
    reaction_m: Annotated[float, Meta(ge=0, le=1e3)]
    pole_per_m: Annotated[float, Meta(gt=0, le=1e4)]
    damping_per_s: Annotated[float, Meta(ge=0, le=1e4)]
    delay_ticks: Annotated[float, Meta(ge=0, le=MAX_DELAY_TICKS)] = 0.0
    """From the plant applying a duty to the cart feeling it; on top of the protocol's one tick."""
    brake_m_s2: Annotated[float, Meta(ge=0, le=1e4)] | None = None
    """How fast the cart slows at zero duty, where that was seen to be much less than its drag would give."""

    def __post_init__(self) -> None:
        if self.reaction_m * self.pole_per_m >= 1:
            raise ValueError("the model's pole outweighs its whole rig")

    def __str__(self) -> str:
        return (
            f"a model: {self.gain_m_s2:.3g} m/s² at full duty, drag {self.drag_per_s:.3g} /s, dead band "
            f"{self.dead_band:.0%}, pole {self.pole_frequency_rad_s:.3g} rad/s, "
            f"delay {(1 + self.delay_ticks) * PERIOD_S * 1e3:.0f} ms"
        )

    @property
    def pole_frequency_rad_s(self) -> float:
        return math.sqrt(self.pole_per_m * GRAVITY_M_S2)

    @property
    def dead_band(self) -> float:
        return self.friction_m_s2 / self.gain_m_s2

    def resembles(self, other: "Model", share: float) -> bool:
        changes = self.gain_m_s2 / other.gain_m_s2 - 1, self.pole_per_m / other.pole_per_m - 1
        return max(map(abs, [*changes, self.dead_band - other.dead_band])) <= share

    def coast_s(self, speed_m_s: Any, fence_m: float, maths: Maths = ONE) -> Any:
        """The braked cart's stopping distance, over its speed."""
        # v² / (drag v + 2 friction) is a little more than the distance; count half of the friction.
        drag, grip = self.drag_per_s + 1e-9, max(self.friction_m_s2 - abs(self.bias_m_s2), 0.0)
        if self.brake_m_s2 is not None:  # take the worse case, that it slows no faster at a higher speed
            drag, grip = 1e-9, 1.5 * self.brake_m_s2
        shortest_s, size = clip(1 / drag, SHORTEST_COAST_S, DRY_COAST_S), abs(speed_m_s) + 1e-9
        if shortest_s < DRY_COAST_S:
            return shortest_s
        longest_s = longest_coast_s(LEAST_SPEED_M_S / (drag * LEAST_SPEED_M_S + grip), fence_m)
        return maths.clip(size / (drag * size + grip), min(shortest_s, longest_s), longest_s)

    def stoppable_m_s(self, distance_m: float, fence_m: float) -> float:
        """The speed from which the fence expects the cart to stop within this distance."""
        speed_m_s = LEAST_SPEED_M_S
        for _ in range(12):
            speed_m_s = math.sqrt(speed_m_s * distance_m / self.coast_s(speed_m_s, fence_m))
        return speed_m_s

    def advance(self, state: Four, duty: Any, dt_s: float = PERIOD_S, maths: Maths = ONE) -> Four:
        """A leapfrog step, which keeps a swing's energy. Drag and friction are implicit, so they stick."""
        position, speed, angle, rate = state
        pole, reaction, half_s = self.pole_per_m, self.reaction_m, dt_s / 2
        middle = angle + rate * half_s
        sin, cos = maths.sin(middle), maths.cos(middle)
        angular_acceleration = pole * GRAVITY_M_S2 * sin - self.damping_per_s * rate
        middle_rate = rate + angular_acceleration * half_s
        inertia = 1 - reaction * pole * cos * cos
        decay = self.drag_per_s * dt_s / inertia
        reach_s = dt_s / (inertia * (1 + decay * (0.5 + decay / 6)))
        force = self.gain_m_s2 * duty + self.bias_m_s2 - self.drag_per_s * speed
        free = speed + reach_s * (
            force + reaction * (middle_rate * middle_rate * sin - angular_acceleration * cos)
        )
        grip = self.friction_m_s2 * reach_s
        new_speed = free - maths.clip(free, -grip, grip)
        new_rate = rate + angular_acceleration * dt_s - pole * cos * (new_speed - speed)
        return (
            position + (speed + new_speed) * half_s,
            new_speed,
            angle + (rate + new_rate) * half_s,
            new_rate,
        )

    def unfitted_hindrance_m_s2(self, state: Four, side: float) -> float:
        """How much more than the model says the pole may hold back a cart that is driven to this side.

        The fit knows the reaction only roughly. So where the pole would help, it may be weightless.
        """
        _, _, angle, rate = state
        pull = side * math.sin(angle) * (rate * rate - self.pole_per_m * GRAVITY_M_S2 * math.cos(angle))
        return float(
            max(self.reaction_m * pull, min(self.reaction_m - USUAL_COUPLING / self.pole_per_m, 0) * pull)
        )

    def with_brake(self, brake_m_s2: float | None) -> "Model":
        """A weak brake leaves the cart to its pole, so one whose pull the fit missed is given the usual."""
        is_missed = brake_m_s2 is not None and self.reaction_m * self.pole_per_m < LEAST_COUPLING
        reaction_m = USUAL_COUPLING / self.pole_per_m if is_missed else self.reaction_m
        return replace(self, reaction_m=reaction_m, brake_m_s2=brake_m_s2)

    def frictionless(self) -> "Model":
        """The rig as an effort finds it: `duty_for` adds what friction will take."""
        return replace(self, friction_m_s2=0.0, bias_m_s2=0.0)

    def linearised(self) -> tuple[Array, Array]:
        """A and b of `next state = A state + b effort`, over one tick and near upright."""
        *state, effort = 1e-6 * np.eye(5)
        slopes = np.array(self.frictionless().advance(tuple(state), effort, maths=MANY)) / 1e-6
        return slopes[:, :4], slopes[:, 4]

    def is_stable(self, gains: Four) -> bool:
        """Whether small motions die away under an effort of gains · state."""
        a, b = self.linearised()
        closed_loop = a + np.outer(b, gains)
        return bool(np.isfinite(closed_loop).all() and np.abs(np.linalg.eigvals(closed_loop)).max() < 1)

    def feedback(self, gains: Four, state: Four) -> float:
        """The duty for an effort of gains · state."""
        return self.duty_for(dot(gains, state), state[1])

    def duty_for(self, effort: float, speed_m_s: float, ramp: float = 1.0) -> float:
        """The duty that has the effect of `effort` on a cart without friction. `ramp` eases its reversal."""
        heading = speed_m_s + PERIOD_S * (self.gain_m_s2 * effort - self.drag_per_s * speed_m_s)
        gentle_m_s = 0.05 * ramp * self.friction_m_s2 * PERIOD_S + 1e-9
        against = self.friction_m_s2 * clip(heading / gentle_m_s, -1.0, 1.0) - self.bias_m_s2
        return effort + against / self.gain_m_s2

    def energy(self, state: Four, maths: Maths = ONE) -> Any:
        """The pole's, as it would be with the cart stopped: 0 at rest upright, -2 at rest hanging."""
        _, speed, angle, rate = state
        cos = maths.cos(angle)
        momentum = rate + self.pole_per_m * speed * cos
        return momentum * momentum / (2 * self.pole_per_m * GRAVITY_M_S2) + cos - 1

    def braked(self, state: Four, fence_m: float, maths: Maths = ONE) -> tuple[Any, Any]:
        """Where a braked cart would settle, and how far the swinging pole could drag it from there.

        Under the brake, x' + reaction θ' cos θ + drag x is constant, but for friction, which only helps.
        """
        position, speed, angle, rate = state
        cos = maths.cos(angle)
        momentum = speed + self.reaction_m * rate * cos
        coast_s = self.coast_s(momentum, fence_m, maths)
        centre = position + coast_s * momentum
        lowest_rate_squared = rate * rate + 2 * self.pole_per_m * GRAVITY_M_S2 * (1 + cos)
        sway = self.reaction_m * (lowest_rate_squared / (coast_s**-2 + lowest_rate_squared / 2)) ** 0.5
        return centre, sway
