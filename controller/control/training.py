"""Between trials: what must still be measured or trained, and doing that."""

from typing import Literal

import numpy as np
from msgspec import Struct

from controller.learning import swing
from controller.learning.learner import BaseLearner
from controller.model.dynamics import DRY_COAST_S, LEAST_SPEED_M_S, LONGEST_COAST_S, Model
from controller.model.rows import PoorData
from controller.model.tracker import GOOD_FIT, USABLE_FIT, Tracker
from controller.model.work import Job, Work, part
from controller.rig import Rig
from controller.safety.fence import UNKNOWN_FENCE_SHARE, fence_m

STALE_SWING = 0.1
MAX_POOR_FITS = 6
MAX_FAILED_SWINGS = 5
CAUGHT_TICKS, SUCCESS_TICKS = 200, 1000
NOISY_M = 0.0015
"""The angle's noise, as a distance at the pole's centre of swing."""
SLICES_AT_REST = 3
"""Of a learner's training, whose slices are short enough to run under drive."""

Need = Literal["probe", "study", "trial"]


class Trainer(Struct, dict=True):
    """Has the tracker fit the model, and trains the learner and the swing-up on it. It owns the swing-up."""

    rig: Rig
    swings: bool
    """The run needs a swing-up."""
    swing_up: swing.Swing | None = None
    proven_swing_up: swing.Swing | None = None
    """The last that brought the real pole to where it could be caught."""
    model_needs: Need = "probe"
    poor_fits: int = 0
    probe_lead_m: float = 0.0
    """How far beyond its count the duty has put the cart, in the probes since the last model."""
    has_warned: bool = False
    knows_noise: bool = False
    failed_swings: float = 0
    obstacle: str = ""
    """Why the last fit or swing-up failed."""
    news: list[str] = []

    def __post_init__(self) -> None:
        self.job = Job()

    def need(self, model: Model | None, learner: BaseLearner, learning: bool) -> Need:
        """Even with learning off, the safety layer needs a first model."""
        if not learning and self._lacks(learner):
            return "study"  # which waits until learning is on again
        if self.model_needs != "trial" and (learning or model is None):
            return self.model_needs
        stale = learning and model is not None and self.swings and self._swing_is_stale(model)
        return "study" if stale or self._lacks(learner) else "trial"

    def _lacks(self, learner: BaseLearner) -> str | None:
        if not learner.is_trained:
            return "policy"
        return "swing-up" if self.swings and self.swing_up is None else None

    def _swing_is_stale(self, now: Model) -> bool:
        return self.swing_up is None or not now.resembles(self.swing_up.model, STALE_SWING)

    def reason_to_give_up(self, learner: BaseLearner, frozen: bool) -> str | None:
        if frozen and (lack := self._lacks(learner)):
            return f"Learning is off and there is no {lack} to run; leave out --freeze, or give --policy"
        if self.poor_fits >= MAX_POOR_FITS:
            return f"No model could be fitted in {MAX_POOR_FITS} tries: {self.obstacle}"
        if self.failed_swings >= MAX_FAILED_SWINGS:
            return f"The swing-up keeps failing: {self.obstacle}"
        return None

    def study(self, tracker: Tracker, learner: BaseLearner, learning: bool, was_brief: bool = False) -> None:
        """One tick's share. `was_brief` is of the probe."""
        if not self.job:
            self.job.start(self._study(tracker, learner, learning, was_brief))
        if learning or not self._lacks(learner):
            self.job.advance()

    def _study(self, tracker: Tracker, learner: BaseLearner, learning: bool, was_brief: bool) -> Work[None]:
        share, is_new = 0.1 if self.swings else 0.5, False
        try:
            if self.model_needs == "study":
                # From upright the next trial is the best probe there is; from hanging, probing costs little.
                strict = self.swings and not (self.poor_fits or tracker.loaded)
                fit = tracker.fit(GOOD_FIT if strict else USABLE_FIT, not self.swings, was_brief)
                is_new = yield from part(fit, 0.0, share)
                self.warn_of_brake(tracker.model)
            assert tracker.model is not None
            if (is_new and learning) or not learner.is_trained:
                yield from part(learner.train(tracker.model), share, 2 * share, SLICES_AT_REST)
                yield 2 * share
        except PoorData as cause:
            self._note_poor_fit(str(cause), model_matters=self.swings or learner.uses_model)
            return
        self.model_needs, self.poor_fits, self.probe_lead_m = "trial", 0, 0.0
        if (
            self.swings
            and (learning or self.swing_up is None)
            and (is_new or self._swing_is_stale(tracker.model))
        ):
            self.swing_up = None
            self.swing_up = yield from part(
                swing.train(tracker.model, self.rig, fence_m(self.rig)), 2 * share, 1.0
            )
            self.news.append("Trained the swing-up on the model")

    def warn_of_brake(self, model: Model | None) -> None:
        room_m = fence_m(self.rig)
        if self.has_warned or model is None or model.coast_s(LEAST_SPEED_M_S, room_m) < DRY_COAST_S:
            return
        self.has_warned, speed_m_s = True, model.stoppable_m_s(room_m, room_m)
        self.news.append(
            f"The brake is weak, so the cart is kept to {speed_m_s:.2g} m/s in the middle of the track"
        )
        if model.coast_s(speed_m_s, room_m) >= min(LONGEST_COAST_S, 0.99 * room_m / LEAST_SPEED_M_S):
            self.news.append("Even so, after a stop or a fault it can coast into an end stop: pad them")
        elif model.braked((0.0, 0.0, 0.0, 0.0), room_m)[1] > room_m / 2:
            self.news.append("Even so, its falling pole can drag it into an end stop: pad them")

    def warn_of_noise(self, model: Model | None, noise_rad: float) -> None:
        if model is not None and noise_rad / model.pole_per_m > NOISY_M and not self.knows_noise:
            self.knows_noise = True
            self.news.append(
                "The angle is too noisy to show every slip or stall of the cart, which could then reach an "
                "end stop: pad them"
            )

    def _note_poor_fit(self, cause: str, model_matters: bool) -> None:
        self.model_needs, self.obstacle, self.poor_fits = "probe", cause, self.poor_fits + 1
        self.news.append(f"No new model: {cause}")
        if self.poor_fits >= MAX_POOR_FITS and not model_matters:
            self.model_needs, self.poor_fits = "trial", 0
            self.news.append(f"Going on without a model, so within {UNKNOWN_FENCE_SHARE:.0%} of the track")

    def note_probe(self, lead_m: float) -> None:
        self.model_needs, self.probe_lead_m = "study", lead_m

    def note_catch(self) -> None:
        self.proven_swing_up = self.swing_up

    def note_handover(self) -> None:
        self.failed_swings = 0

    def note_fall(self, stood_ticks: int, learning: bool, obstacle: str | None) -> None:
        """Something that relies on the model has failed. With an `obstacle`, that was a swing-up."""
        if stood_ticks < SUCCESS_TICKS and learning:
            self.model_needs = "study"
        if stood_ticks >= SUCCESS_TICKS or obstacle is None:
            self.failed_swings = 0
        else:  # a pole that was caught may just have been pushed over again
            self.failed_swings += 1 if stood_ticks < CAUGHT_TICKS else 0.25
            self.obstacle = obstacle

    def start_afresh(self) -> None:
        """After a stop or a fault. A swing-up that is not finite may have been the cause."""
        self.job.drop()
        self.poor_fits = self.failed_swings = 0
        if self.swing_up and not np.isfinite(self.swing_up.actor).all():
            self.swing_up = self.proven_swing_up = None
