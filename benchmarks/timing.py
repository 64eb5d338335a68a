"""Timing contestants in turn, so that a machine's drift touches all alike."""

import time

import numpy as np


def race(contestants, rounds=7, seconds=0.4):
    """For each name, the median seconds per call in each round."""
    times = {name: [] for name in contestants}
    for run in contestants.values():
        run(), run(), run()
    for _ in range(rounds):
        for name, run in contestants.items():
            time.sleep(0.05)  # the last runtime's threads may still be spinning
            calls = []
            while sum(calls) < seconds:
                start = time.perf_counter()
                run()
                calls.append(time.perf_counter() - start)
            times[name].append(np.median(calls))
    return {name: np.array(values) for name, values in times.items()}


def report(title, times, baselines, per=1):
    """A Markdown table of times, and of each one's speed against the quickest of `baselines` in the same round."""
    best = times[min(baselines, key=lambda name: np.median(times[name]))]
    print(f"\n{title}\n\n| | ms | speed | spread |\n|---|---|---|---|")
    for name, values in times.items():
        low, middle, high = np.quantile(best / values, [0.25, 0.5, 0.75])
        print(
            f"| {name} | {np.median(values) * 1000 / per:.4g} | {middle:.2f}x | {low:.2f} to {high:.2f} |", flush=True
        )
