"""The step's modes, its requests, and its purity."""

import gc
import math

import pytest
import threadpoolctl

from controller import realtime
from controller.control.controller import Controller
from controller.control.signals import Mode, Request
from controller.protocol.faults import FaultCode
from controller.protocol.messages import Action, Status
from tests.harness import LocalPlant, simulate, vary
from tests.learned import at_tick, learned_policy


def modes(run):
    return run.texts("mode")


def test_a_restored_snapshot_carries_on_exactly():
    turns, snapshots = [], []

    def observers(run):
        def keep(inputs, command, report, _):
            if snapshots:
                turns.append((inputs, command, report))
            elif report.tick >= 400 and (snapshot := run.controller.snapshot()):
                snapshots.append(snapshot)

        return [keep]

    run = simulate(
        "belt", start="upright", max_ticks=1200, observers=observers, requests={700: [Request("push", 3)]}
    )
    controller = Controller(run.controller.rig, run.controller.settings)
    controller.restore(snapshots[0])
    assert len({report.trial for _, _, report in turns}) > 1
    for inputs, command, report in turns:
        assert (controller.act(inputs), controller.review()) == (command, report)


def test_a_service_stays_disarmed_after_a_fault_until_it_is_armed():
    requests = {600: [Request("arm")], 1000: [Request("interrupt")]}
    trip = at_tick(300, lambda run: run.plant.board._latch(FaultCode.COMMAND_TIMEOUT))
    run = simulate(
        "belt", start="upright", policy=learned_policy(), requests=requests, observers=trip, keep_reports=True
    )
    assert {(r.mode, r.applied_duty) for r in run.reports[301:600]} == {(Mode.FAULT, 0)}
    assert run.reports[-2].mode is Mode.BALANCING and run.summary["fault"] is None


@pytest.mark.parametrize("tick", [50, 190, 300, 500, 1000])
def test_a_stop_brakes_in_the_same_tick_in_every_mode(tick):
    seen = {}
    run = simulate(
        "belt",
        requests={tick: [Request("stop")], tick + 20: [Request("interrupt")]},
        observers=[lambda inputs, command, report, _: seen.update({report.tick: command.action})],
    )
    assert {seen[t] for t in range(tick + 1, tick + 20)} == {Action.BRAKE}
    expected = {50: "probing", 190: "studying", 300: "studying", 500: "swinging", 1000: "balancing"}
    assert modes(run)[-2:] == [expected[tick], "stopped"]


def test_the_cart_follows_its_target_within_half_the_limit():
    requests = {100: [Request("target", 5.0)]}
    run = simulate("belt", start="upright", policy=learned_policy(), hold_ticks=1000, requests=requests)
    assert run.held and run.plant.world.body.position_m == pytest.approx(0.315 / 2, abs=0.01)


def test_missed_ticks_are_counted_and_survived():
    class Lossy(LocalPlant):
        def receive(self):
            sample = super().receive()
            return super().receive() if sample.tick % 10 == 9 else sample

    run = simulate("belt", start="upright", policy=learned_policy(), hold_ticks=1000, plant=Lossy)
    assert run.held and run.summary["missed_ticks"] == pytest.approx(run.controller.driven_ticks / 10, abs=2)


def test_where_a_plant_declines_to_place_the_pole_it_centres_the_cart_and_waits_for_a_hand():
    class Declining(LocalPlant):
        def __init__(self, rig, seed, start):
            super().__init__(rig, seed, "hanging")
            self.world.body.place(0.2, math.pi)

        def send(self, command):
            super().send(command if command.action != Action.PLACE else type(command)(1, command.tick, 0))

        def receive(self):
            if 450 <= self.board.tick <= 500:
                body, ticks_left = self.world.body, 500 - self.board.tick
                body.place(body.position_m, 0.02 + (body.angle_rad - 0.02) * ticks_left / (ticks_left + 1))
                self.world.held = True
            sample = super().receive()
            return type(sample)(
                *[getattr(sample, f) for f in sample.__struct_fields__[:5]], sample.status & ~Status.PLACED
            )

    run = simulate(
        "belt", start="upright", policy=learned_policy(), hold_ticks=500, plant=Declining, confirmed=True
    )
    assert run.held and modes(run) == ["waiting", "centring", "waiting", "balancing"]
    assert next(tick for tick, event in run.events if event.kind == "trial") > 550


def test_a_cart_that_the_brake_does_not_stop_is_kept_off_the_ends():
    """The fence leaves it so little speed that each catch is partly luck: about one run in 40 has none."""
    rig = vary("belt", back_emf_n_s_per_m=0.0, cart_friction_n=0.02)
    runs = [simulate(rig, hold_ticks=200, max_ticks=8000, seed=seed) for seed in range(3)]
    assert sum(run.held for run in runs) >= 2 and not any(run.plant.world.touched_switch for run in runs)


def test_the_paper_learner_has_the_pole_raised_between_its_trials():
    run = simulate(
        "belt", learner="paper", policy=learned_policy(start="hanging"), max_trials=3, max_ticks=9000
    )
    assert (
        run.summary["trials"] == 3 and modes(run).count("swinging") >= 3 and modes(run).count("probing") == 1
    )


def test_no_full_collection_happens_under_drive_and_blas_has_one_thread():
    full = []

    def watch(phase, info):
        full.append(info["generation"] == 2)

    hoard = []
    with realtime.quiet_interpreter() as collector:
        gc.callbacks.append(watch)
        try:
            observers = [collector, lambda *_: hoard.append([[] for _ in range(50)])]
            simulate("belt", start="upright", policy=learned_policy(), hold_ticks=7000, observers=observers)
        finally:
            gc.callbacks.remove(watch)
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
    assert full and not any(full)
