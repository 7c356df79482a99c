from controller.rig import load_rig
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.benchmarks.trials import learn, seeds
from tests.harness import vary

SEEDS = scaled(5)
AMOUNTS = {
    "motor_lag_s": [0.04, 0.08, 0.16, 0.32],
    "belt_stretch_m_per_n": [0.0005, 0.001, 0.002, 0.004],
    "backlash_m": [0.002, 0.005, 0.01, 0.02],
    "friction_asymmetry": [1.0],
    "friction_ripple": [1.0],
    "track_tilt_deg": [5, 10, 20, 40],
    "angle_offset_deg": [10, 30, 60, 120],
    "extra_delay_ticks": [4, 6, 8, 12],
}


def run():
    rows, worn = [], load_rig("worn").physics
    for key, amounts in AMOUNTS.items():
        works, stops, touched = "-", "never: the key goes no higher", 0
        for amount in amounts:
            jobs = [(vary("belt", **{key: amount}), seed, {"max_ticks": 9000}) for seed in seeds(SEEDS)]
            results = parallel(learn, jobs, f"{key} = {amount}")
            touched += sum(result["touched"] for result in results)
            if not all(result["held"] for result in results):
                stops = f"{amount:g} ({count(result['held'] for result in results)})"
                break
            works = f"{amount:g}"
        else:
            stops = stops if len(amounts) == 1 else "not reached"
        rows.append([f"`{key}`", f"{getattr(worn, key):g}", works, stops, touched])
    return f"""## A plant that is not the model

Each imperfection alone on `belt`, from hanging, raised step by step until one of {SEEDS} seeds fails to hold
5,000 ticks within 90 s.

{table(["Key", "On `worn`", "All held at", "First failed at (held)", "Switches touched"], rows)}"""
