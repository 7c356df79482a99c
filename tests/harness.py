"""The product's own loop, controller and software plant in one process, in lockstep."""

from dataclasses import dataclass, field

import msgspec

from controller import loop
from controller.control.controller import Controller
from controller.control.signals import Settings
from controller.control.summary import Summary
from controller.protocol.messages import configure
from controller.rig import Event, load_rig
from sim_plant.plant import SoftwarePlant


class LocalPlant:
    """The plant interface without a link. Each `receive` after the first is one tick later."""

    def __init__(self, rig_file, seed=0, start="hanging"):
        self.plant = SoftwarePlant(rig_file, seed, start)
        self.plant.board.configure(configure(rig_file, 1))
        self.hello = self.plant.hello(lockstep=True)
        self.world, self.board = self.plant.world, self.plant.board
        self.started = False

    def receive(self):
        if self.started:
            self.plant.next_tick()
        self.started = True
        return self.plant.sample()

    def send(self, command):
        self.board.receive(command)

    def forget_zeros(self):
        """Its counts are absolute."""

    def close(self):
        pass


@dataclass
class Run:
    controller: Controller
    plant: LocalPlant
    summary: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    """(tick, Event)"""
    reports: list = field(default_factory=list)

    @property
    def held(self):
        return self.controller.outcome == "held"

    def texts(self, kind):
        return [event.text for _, event in self.events if event.kind == kind]


def simulate(
    rig,
    *,
    policy=None,
    own=None,
    requests=None,
    observers=(),
    keep_reports=False,
    plant=LocalPlant,
    confirmed=False,
    **settings,
):
    """Run to an outcome. `rig` is a name or a RigFile, and `settings` are those of Settings.

    `requests` maps a tick to the Requests that arrive with the next sample. `observers` may also be a
    function from the Run to them, for those that need the controller or the plant. `confirmed` skips the
    probe that confirms the policy's model, for tests of what happens at a given tick of balancing.
    """
    rig_file = load_rig(rig) if isinstance(rig, str) else rig
    settings.setdefault("start", rig_file.start)
    if own is not None:
        settings["learner"] = "own"
    chosen = Settings(**settings)
    controller = Controller(rig_file.without_physics(), chosen, policy, own)
    run = Run(controller, plant(rig_file, chosen.seed, chosen.start))
    if confirmed:
        controller.trust_policy()
    summary, pending = Summary(), dict(requests or {})

    def keep(inputs, command, report, latency_ns):
        run.events.extend((report.tick, event) for event in report.events)
        if keep_reports:
            run.reports.append(report)

    extra = observers(run) if callable(observers) else observers
    loop.run(
        run.plant, controller, lambda: tuple(pending.pop(controller.ticks - 1, ())), [summary, keep, *extra]
    )
    run.summary = summary.result(controller)
    return run


def vary(rig, events=(), **physics):
    """A built-in rig or a RigFile with other physics, and events given as dictionaries."""
    rig_file = load_rig(rig) if isinstance(rig, str) else rig
    return msgspec.structs.replace(
        rig_file,
        physics=msgspec.structs.replace(rig_file.physics, **physics),
        events=tuple(Event(**event) for event in events) or rig_file.events,
    )


def with_track(rig, **track):
    return msgspec.structs.replace(rig, track=msgspec.structs.replace(rig.track, **track))


def placed_at(position_m, angle_rad=None):
    """A `plant` for `simulate` whose cart begins there; and its pole at that angle, if one is given."""

    def plant(*arguments):
        local = LocalPlant(*arguments)
        body = local.world.body
        body.place(position_m, body.angle_rad if angle_rad is None else angle_rad)
        return local

    return plant
