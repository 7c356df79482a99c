"""Is the planted cause named first, does a healthy rig get no finding, and does the advice work?"""

import dataclasses
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import get_args

from controller.analysis.diagnosis.finding import Code
from controller.analysis.diagnosis.watch import Diagnosis
from controller.rig import Limits
from tests.benchmarks import planted
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.mujoco_rigs import rig_file
from tests.benchmarks.sizing import scaled
from tests.recording.making import record

FIRST_SEED, RUNS, SOFTWARE_RUNS, HEALTHY_RUNS = 8500, scaled(20), scaled(6), scaled(100)
OPTIONS = {"hold_ticks": 1500, "max_ticks": 4000}
ADVISED = ("DUTY_CAPPED", "MOTOR_WEAK", "TRACK_SHORT")
CALM_DUTY = 0.25
MEASURED = """
import resource, subprocess, sys
subprocess.check_output([sys.executable, "-m", "controller", "diagnose", sys.argv[1]])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def examined(case, seed, options=OPTIONS):
    """The run, its findings, and whether any was said while it ran."""
    watching, said = [], []

    def observers(run):
        watching.append(Diagnosis(run.controller, said.append))
        return watching

    run = case.run(seed=seed, observers=observers, **options)
    watching[0].conclude()
    return run, watching[0].findings, bool(said)


def followed(mechanism, rig, findings):
    """A stronger motor leaves the friction in newtons as it was."""
    change = {key: value for finding in findings for key, value in finding.change.items()}
    factor = change.get("motor_factor", 1)
    mechanism = dataclasses.replace(
        mechanism,
        top_speed_m_s=mechanism.top_speed_m_s * factor,
        friction=mechanism.friction / factor,
        cogging=mechanism.cogging / factor,
        half_track_m=change.get("track.half_length_m", mechanism.half_track_m),
    )
    limits = Limits(duty=change.get("limits.duty", rig.limits.duty))
    return planted.Case(rig_file(mechanism, limits=limits), mechanism)


def matters(code, run):
    """Too little drive or track matters unless the pole stands, and a resonance unless it stands calmly."""
    if code == "RESONANCE":
        return not run.held or run.summary["falls"] or run.summary["rms_duty"] > CALM_DUTY
    return code not in ADVISED or not run.held


def planted_run(code, index, plant):
    """Draws until the cause matters."""
    for draws in itertools.count():
        seed = FIRST_SEED + index + 100 * draws
        run, findings, _ = examined(case := plant(code, seed), seed)
        if matters(code, run):
            break
    result = {"code": code, "seed": seed, "first": findings[0].code if findings else None, "draws": draws}
    if code in ADVISED and case.mechanism:
        result["cured"] = (
            followed(case.mechanism, case.rig, findings).run(seed=seed, hold_ticks=1000, max_ticks=6000).held
        )
    return result


def healthy_run(seed):
    run, findings, said = examined(planted.healthy(seed), seed, {"hold_ticks": 3000, "max_ticks": 6000})
    return {"seed": seed, "held": run.held, "first": findings[0].code if findings else None, "said": said}


def turn_costs_us():
    """What the live examination adds to a turn, in CPU time."""
    costs_us = []

    def observers(run):
        diagnosis = Diagnosis(run.controller, print)

        def timed(*turn):
            began_ns = time.thread_time_ns()
            diagnosis(*turn)
            costs_us.append((time.thread_time_ns() - began_ns) / 1000)

        return [timed]

    planted.healthy(FIRST_SEED).run(observers=observers, max_ticks=12_000)
    return statistics.median(costs_us), statistics.mean(costs_us), statistics.quantiles(costs_us, n=1000)[-1]


def hour():
    """CPU seconds and peak megabytes of the command, for a minute's recording and for an hour's."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            record(Path(folder, str(n)), "worn", learner="lqr", max_ticks=n).path for n in (6000, 360_000)
        ]
        return [
            list(map(float, subprocess.check_output([sys.executable, "-c", MEASURED, p]).split()))
            for p in paths
        ]


def named(results):
    return ", ".join(f"{n} `{code}`" for code, n in Counter(r["first"] for r in results).most_common()) or "-"


def wrong(results):
    return [result for result in results if result["first"] not in (None, result["code"])]


def section(on_mujoco, on_software, healthy, costs_us, minute_and_hour):
    rows = []
    for code in [*get_args(Code), None]:
        m, s = ([r for r in results if code in (r["code"], None)] for results in (on_mujoco, on_software))
        cured = [r["cured"] for r in m if "cured" in r]
        rows.append(
            [
                f"`{code}`" if code else "All",
                *(count(r["first"] == r["code"] for r in each) if each else "-" for each in (m, s)),
                named(wrong(m + s)) if code else len(wrong(m + s)),
                count(cured) if cured else "-",
                sum(r["draws"] for r in m + s),
            ]
        )
    header = [
        "Planted",
        "Named first, MuJoCo",
        "Software plant",
        "Wrong first",
        "Stood after the advice",
        "Redrawn",
    ]
    (_, minute_mb), (hour_s, hour_mb) = minute_and_hour
    flagged = [r for r in healthy if r["first"]]
    quiet, fell = sum(not r["first"] and not r["said"] for r in healthy), sum(not r["held"] for r in flagged)
    median_us, mean_us, tail_us = costs_us
    return f"""## Diagnosis

Random rigs, from seed {FIRST_SEED}, each with one planted cause; `tests/benchmarks/planted.py` has the sizes.
The MuJoCo rigs have all of their usual imperfections too. A run is from hanging, until the pole has stood for
15 s or 40 s have passed. A rig is drawn again if it stands in spite of too little duty, motor or track, or
stands through a resonance with no fall and a duty under {CALM_DUTY} rms. The runs that are neither named nor
wrong got no finding. The advice is followed as its numbers say, and the rig then has 60 s to stand for 10 s.

{table(header, rows)}

Healthy rigs ran until they had stood for 30 s, half on MuJoCo and half on the software plant with every pair
of drive and sensor. {count(not r["first"] for r in healthy)} got no finding, and {quiet} none in passing.
{f"The others got {named(flagged)}; {fell} of them did not hold." * bool(flagged)}

`upright diagnose` took {hour_s:.1f} s of CPU and {hour_mb:.0f} MB for an hour of `worn` under the LQR, and
{minute_mb:.0f} MB for a minute. Live, after the command has gone, it adds {median_us:.0f} µs to the median
turn, {mean_us:.0f} µs on average and {tail_us:.0f} µs at the 99.9th percentile."""


def run():
    codes = get_args(Code)
    jobs = [(code, index, planted.on_mujoco) for index in range(RUNS) for code in codes]
    on_mujoco = parallel(planted_run, jobs, "MuJoCo")
    jobs = [
        (c, index, planted.on_software) for index in range(SOFTWARE_RUNS) for c in codes if c != "RESONANCE"
    ]
    on_software = parallel(planted_run, jobs, "software")
    healthy = parallel(healthy_run, [(FIRST_SEED + index,) for index in range(HEALTHY_RUNS)], "healthy")
    return section(on_mujoco, on_software, healthy, turn_costs_us(), hour())
