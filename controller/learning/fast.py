"""The default learner: an Actor and a Critic that practise on the fitted model, and learn on from the rig."""

import math
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from controller.learning import balance
from controller.learning.guard import (
    KEPT,
    STEADY_ENOUGH,
    UNDONE,
    WINDOW_TICKS,
    BalancePolicy,
    Change,
    Guard,
    Window,
    bounded_actor,
    objection,
)
from controller.learning.learner import BaseLearner, Lesson, Transition
from controller.learning.real_critic import RealCritic
from controller.learning.tuning import HIGHEST, LIKELY, Tuning, describe
from controller.model.dynamics import Four, Model, State
from controller.model.rows import PoorData
from controller.model.work import Work
from controller.protocol.messages import PERIOD_S

if TYPE_CHECKING:
    from controller.learning.policy import Policy

SAME_RIG = 0.3
"""Weights that held on a rig whose model differs by more are nothing to go back to."""
MAX_ADAPTING_ACTOR_STEP = 0.6
LONGER_REST, MAX_RESTS = 1.3, 100.0
"""Each change that is undone puts the next one off by this factor, and each that is kept takes one back."""
OUTLIER = 3.0
BEST_BETTER = 0.7

Scale = Annotated[float, Meta(ge=1e-4, le=1000)]


class FastSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    critic_rate: Annotated[float, Meta(ge=0, le=1)] = 0.65
    """How far a first measurement of the real cost moves the Critic."""
    improve_every_s: Annotated[float, Meta(ge=1, le=1e6)] = 3.0
    """The least time from one trial of a tuning to the next."""
    shake: Annotated[float, Meta(ge=0, le=2)] = 0.5
    """The excitation's smaller steps, as a share of `Cost.effort`."""

    # The real cost of a tick is the sum of the squares of four things, each over its scale.
    position_scale_m: Scale = 0.01
    angle_scale_deg: Scale = 0.3
    duty_scale: Scale = 0.3
    chatter_scale: Scale = 0.3
    """For the change of duty since the tick before."""

    def real_cost(self, state: Four, duty: float, change: float) -> float:
        position, angle = state[0] / self.position_scale_m, math.degrees(state[2]) / self.angle_scale_deg
        duty, change = duty / self.duty_scale, change / self.chatter_scale
        return float(position * position + angle * angle + duty * duty + change * change)


class FastLearner(BaseLearner, tag="fast"):
    catches = True

    settings: FastSettings
    limit_m: float
    rng: np.random.Generator
    policy: BalancePolicy | None
    guard: Guard
    critic: RealCritic
    latest: Model | None = None
    """The tracker's model."""
    refitted: bool = False
    """That has changed in more than its friction since the networks were trained."""
    restored: Model | None = None
    excited: bool = False
    last_duty: float = 0.0
    last_value: float | None = None
    rested_ticks: int = 0
    rests: float = 1.0
    has_failed: bool = False
    """The latest change was undone or refused."""

    @classmethod
    def create(
        cls, settings: FastSettings, limit_m: float, rng: np.random.Generator, given: BalancePolicy | None
    ) -> "FastLearner":
        return cls(settings, limit_m, rng, given, Guard(given), RealCritic(settings.critic_rate))

    @property
    def is_trained(self) -> bool:
        return self.policy is not None

    def train(self, model: Model) -> Work[None]:
        networks = yield from balance.train(balance.untrained(model, self.limit_m, self.rng), model, self.rng)
        if cause := objection(candidate := BalancePolicy(model, self._valued(networks, model))):
            raise PoorData(cause)
        good = self.guard.good
        self.guard = Guard(good if good and good.model.resembles(model, SAME_RIG) else None)
        if self.policy and self.policy.model.resembles(model, SAME_RIG):
            tuned = replace(candidate, tuning=self.policy.tuning)
            candidate = candidate if objection(tuned) else tuned
        else:
            self.critic = RealCritic(self.settings.critic_rate)
        self.policy, self.latest, self.refitted = candidate, model, False
        self.rests, self.has_failed = 1.0, False

    def _valued(self, networks: balance.Balance, model: Model) -> balance.Balance:
        """With a Critic of the real cost, as far as the model can foresee that."""
        s = self.settings
        cost = balance.Cost(
            s.position_scale_m, math.radians(s.angle_scale_deg), s.duty_scale, networks.cost.discount
        )
        return balance.evaluate(
            replace(networks, cost=cost), model, balance.imagine_states(networks, self.rng)
        )

    def follow(self, model: Model, excited: bool) -> None:
        if self.latest is not None and model is not self.latest:
            self.refitted |= model.frictionless() != self.latest.frictionless()
        self.latest, self.excited = model, excited

    def model_to_restore(self) -> Model | None:
        model, self.restored = self.restored, None
        if model is not None and self.latest is not None:
            model = self.latest = replace(model, brake_m_s2=self.latest.brake_m_s2)
        return model

    def gains(self) -> Four | None:
        return self.policy.wide_gains if self.policy else None

    def begin_trial(self) -> None:
        self.guard.settle()
        self.guard.fade_ticks, self.last_value = 0, None

    def act(self, state: State, learning: bool) -> float:
        assert self.policy is not None
        return self.guard.duty(self.policy, state)

    def learn(self, transition: Transition, learning: bool) -> Lesson:
        assert self.policy is not None
        networks, duty = self.policy.balance, transition.duty
        change, self.last_duty = duty - self.last_duty, duty
        cost = self.settings.real_cost(transition.before, duty, change)
        value = networks.critic.value(transition.before) if self.last_value is None else self.last_value
        self.last_value = networks.critic.value(transition.after)
        td_error = networks.cost.discount * self.last_value - cost - value
        self.guard.fade()
        if learning and math.isfinite(td_error):
            self.policy = self._trimmed(self.policy)
            self._watch(self.policy, cost, duty, change)
        else:
            self._interrupt()
        return Lesson(-cost, value, td_error)

    def _trimmed(self, policy: BalancePolicy) -> BalancePolicy:
        """With the tracker's friction and bias, unless those belong to a fit that it has yet to train on."""
        model, latest = policy.model, self.latest
        if latest is None or self.refitted or self.job:
            return policy
        if (model.friction_m_s2, model.bias_m_s2) == (latest.friction_m_s2, latest.bias_m_s2):
            return policy
        trimmed = replace(model, friction_m_s2=latest.friction_m_s2, bias_m_s2=latest.bias_m_s2)
        return replace(policy, model=trimmed)

    def _watch(self, policy: BalancePolicy, cost: float, duty: float, duty_change: float) -> None:
        guard = self.guard
        if self.excited:  # which has its own cost, that says nothing of the Actor
            self._interrupt()
        was_settling, self.rested_ticks = guard.settling_ticks, self.rested_ticks + 1
        window = guard.watch(cost, duty, duty_change, self.excited)
        if (change := guard.change) and guard.running_cost > change.allowed_cost:
            if change.kind == "tuning":
                self.critic.learn(policy.tuning, change.allowed_cost / 2)
            limit = f"the limit was {change.allowed_cost:.3g}"
            self._reject(change, f"the real cost rose to {guard.running_cost:.3g}; {limit}")
            guard.settle()
        elif self.refitted and self.latest:
            self._interrupt()
            self.refitted = False
            self.job.start(self._retrain(self.policy or policy, self.latest))
        elif window and change:
            self._judge(policy, change, window.mean_cost)
        elif change and change.kind == "best" and guard.window.cost > change.cost_before * WINDOW_TICKS:
            self._judge(policy, change, guard.window.mean_cost)  # it has lost, and may no longer suit the rig
        elif window:
            self._take_stock(policy, window)
        elif was_settling == 1 and guard.best_cost is None and not change:
            guard.good = policy
        self.job.advance()

    def _judge(self, policy: BalancePolicy, change: Change, cost: float) -> None:
        guard, was = self.guard, change.cost_before
        figures = f"the real cost went from {was:.3g} to {cost:.3g}"
        if change.kind == "tuning":
            self.critic.learn(policy.tuning, cost)
            is_better = cost < was and self.critic.prefers(policy.tuning, change.before.tuning)
        else:
            # A new model has the fit on its side, and a changed rig may cost more under any. If it does
            # cost more, the best so far is tried against it, on the rig as that is now.
            is_better = change.kind == "model" or cost < BEST_BETTER * was
        if not is_better:
            self._reject(change, figures if cost >= was else f"{figures}, which may be chance")
            return
        self.news.append(f"{KEPT} ({change.name}): {figures}")
        guard.change, guard.costs, self.rested_ticks, self.has_failed = None, [], 0, False
        self.rests = max(self.rests / LONGER_REST, 1.0) if change.kind == "tuning" else 1.0
        if guard.good and not guard.good.model.resembles(policy.model, SAME_RIG):
            guard.best_cost = None
        guard.note(policy, cost)

    def _take_stock(self, policy: BalancePolicy, window: Window) -> None:
        """After a window with no change on trial."""
        guard, tuning = self.guard, policy.tuning
        guard.note(policy, window.mean_cost)
        self.critic.learn(tuning, min(window.mean_cost, OUTLIER * guard.usual_cost))
        if self.job:
            return
        is_due = self.rested_ticks * PERIOD_S >= self.rests * self.settings.improve_every_s
        if guard.has_gone_downhill(policy) and guard.good:
            self.restored = guard.good.model
            guard.admit("best", "back to the best so far", policy)
            self.policy = guard.good
            return
        if is_due and guard.usual_cost > STEADY_ENOUGH:
            self.job.start(self._tune(policy, window.oscillates(policy.model)))

    def _tune(self, policy: BalancePolicy, oscillates: bool) -> Work[None]:
        yield 0.0
        old = policy.tuning
        # If lower gains have just failed, the search has its turn.
        cure = _calmer(old) if oscillates and not self.has_failed else old
        if (new := cure if cure != old else self.critic.suggest(old, self.rng)) is None:
            return
        yield 0.3
        candidate = replace(policy, tuning=new)
        if objection(candidate):
            self.critic.learn(new, OUTLIER * self.guard.usual_cost)
            self.rests, self.has_failed = self.rests * LONGER_REST, True
            return
        name = "lower gains, against an oscillation" if cure != old else describe(old, new)
        self.guard.admit("tuning", name, policy)
        self.policy = candidate

    def _retrain(self, old: BalancePolicy, model: Model) -> Work[None]:
        start = replace(old.balance, cost=balance.cost_for(model, self.limit_m))
        trained = yield from balance.train(start, model, self.rng)
        states = balance.imagine_states(trained, self.rng)
        actor = bounded_actor(start.actor, trained.actor, states, MAX_ADAPTING_ACTOR_STEP)
        yield 1.0
        candidate = BalancePolicy(model, self._valued(replace(trained, actor=actor), model), old.tuning)
        yield 1.0
        self.offer(candidate)

    def offer(self, candidate: BalancePolicy) -> None:
        """Put a new model, with its networks, on trial."""
        assert self.policy is not None
        if cause := objection(candidate):
            self.news.append(f"Refused an update: {cause}")
            self.restored = self.policy.model
        else:
            self.guard.admit("model", "a new model", self.policy)
            self.policy = candidate

    def _reject(self, change: Change, reason: str) -> None:
        self.news.append(f"{UNDONE} ({change.name}): {reason}")
        self._undo(change)
        self.rests, self.has_failed = min(self.rests * LONGER_REST, MAX_RESTS), change.kind != "best"
        if change.kind == "best":  # it is the rig that has changed
            self.guard.best_cost, self.rests = None, 1.0

    def _undo(self, change: Change) -> None:
        assert self.policy is not None
        self.guard.fade_from(self.policy)
        self.policy, self.guard.change, self.rested_ticks = change.before, None, 0
        if change.kind != "tuning":
            self.restored = change.before.model

    def _interrupt(self) -> None:
        """A change on trial is neither proven nor blamed. A new model stays, and any other goes."""
        self.job.drop()
        self.guard.settle()
        if (change := self.guard.change) and change.kind != "model":
            self._undo(change)
        self.guard.change = None

    def end_trial(self, fell: bool) -> None:
        if fell and (change := self.guard.change):
            if change.kind == "tuning" and self.policy:
                self.critic.learn(self.policy.tuning, change.allowed_cost)
            self._reject(change, "the pole fell")
        self._interrupt()

    def recover(self, reason: str) -> None:
        self.job.drop()
        self.policy, self.guard, self.last_duty = self.guard.good, Guard(self.guard.good), 0.0
        if self.policy is not None:
            self.news.append(f"Rolled back to the last good weights: {reason}")

    def store(self, policy: "Policy", proven: bool) -> "Policy":
        change = self.guard.change
        if proven and (best := self.guard.good or (change and change.before)):
            return replace(policy, fast=best, model=best.model)
        return replace(policy, fast=self.policy)


def _calmer(tuning: Tuning) -> Tuning:
    """Lower gains, and no sharp step of the duty at each reversal: either can keep a resonance going."""
    softening = min(tuning.softening + 1, Tuning(*HIGHEST.tolist()).softening)
    easing = max(tuning.easing, Tuning(*LIKELY.tolist()).easing)
    return replace(tuning, softening=softening, easing=easing, rate_loop=min(tuning.rate_loop, 0.0))
