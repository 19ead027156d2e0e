"""The report of a sweep, from the tables in its folder, which it rewrites as it runs."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from gpsim.core import hdf5, layout
from gpsim.core.svg import BLUE, FAINT, ORANGE
from gpsim.core.text import assignments, spread
from gpsim.data.reading.tables import read_records
from gpsim.report import page, printing
from gpsim.report.charts import Dot, Plot
from gpsim.sweeps import noise
from gpsim.sweeps.grid import SCORE
from gpsim.sweeps.status import read_status

MOST_ROWS, MOST_POINTS, MOST_VALUES = 200, 2000, 12

Setting = tuple[str, ...]  # The values of the varied keys.


class Column(NamedTuple):
    """One figure of one split's runs."""

    keys: list[str]
    settings: list[Setting]
    repeats: list[tuple[str, str]]  # Seeds and folds.
    values: np.ndarray  # (setting, repeat), with NaN for a run that is not done.


def report(folder: Path) -> str:
    status, splits = read_status(folder), []
    if (folder / layout.RESULTS_FILE).exists():
        with hdf5.reading(folder):
            splits = list(_splits(folder, status.get("round", 1)))
    state = printing.sweep_state(status)
    return page.render("sweep.html", status=status, state=state, splits=splits, spread=spread)


def _splits(folder: Path, folds: int) -> Iterator[dict[str, Any]]:
    """What the page shows of each split. `folds` is the number in one round."""
    scores, rows = (_read(folder / layout.RESULTS_FILE, name) for name in (SCORE, "search_rows"))
    times, ranked = _read(folder / layout.TIMES_FILE, "seconds"), defaultdict[str, list](list)
    for record in read_records(folder / layout.SUMMARY_FILE):
        if len(ranked[record["split"]]) < MOST_ROWS:
            ranked[record["split"]].append(record)
    for name, best in ranked.items():
        # A running sweep may have rewritten one table and not yet the next.
        if name in scores and name in rows and name in times:
            yield _split(name, best, scores[name], rows[name], times[name], folds)


def _read(path: Path, figure: str) -> dict[str, Column]:
    """By split. A million runs must fit, so each is held as three numbers: setting, repeat and figure."""
    keys, found = list[str](), defaultdict[str, Any](lambda: ({}, {}, array("d")))
    for record in read_records(path):
        if record[figure]:
            keys = list(record)[: list(record).index("split")]  # The varied keys lead the table.
            settings, repeats, entries = found[record["split"]]
            row = settings.setdefault(tuple(record[key] for key in keys), len(settings))
            place = repeats.setdefault((record["seed"], record["fold"]), len(repeats))
            entries.extend([row, place, float(record[figure])])
    columns = {}
    for split, (settings, repeats, entries) in found.items():
        rows, places, figures = np.reshape(entries, (-1, 3)).T
        values = np.full((len(settings), len(repeats)), nan)
        values[rows.astype(int), places.astype(int)] = figures
        columns[split] = Column(keys, list(settings), list(repeats), values)
    return columns


def _split(
    name: str, ranked: list[dict[str, str]], scores: Column, rows: Column, times: Column, folds: int
) -> dict[str, Any]:
    keys, places = scores.keys, {setting: i for i, setting in enumerate(scores.settings)}
    seconds = dict(zip(times.settings, np.nanmedian(times.values, axis=1).tolist(), strict=True))
    fold_rows = dict(zip((fold for _, fold in rows.repeats), np.nanmax(rows.values, axis=0), strict=True))
    n_seeds = len({seed for seed, _ in scores.repeats})
    pooled = noise.Noise(scores.values, n_seeds, fold_rows.values(), folds)
    settings = [tuple(record[key] for key in keys) for record in ranked]
    table: list[dict[str, Any]] = [
        {
            **record,
            "seconds": seconds.get(setting),
            "verdict": pooled.verdict(places[settings[0]], places[setting]),
        }
        for record, setting in zip(ranked, settings, strict=True)
        if {setting, settings[0]} <= places.keys()
    ]
    return {
        "name": name,
        "varied": keys,
        "beside": [key for key in ranked[0] if key not in ("split", "rank", *keys, "mean", "sd", "runs")],
        "table": table,
        "count": len(places),
        "rows": pooled.rows,
        "source": pooled.source,
        "close": sum(row["verdict"].startswith("within") for row in table[1:]),
        "untold": sum(row["verdict"] == noise.TOO_FEW for row in table[1:]),
        "effects": dict(_effects(scores)),
        "cost": _cost(scores, seconds),
    }


def _effects(scores: Column) -> Iterator[tuple[str, Markup]]:
    """On one scale, so that a large effect looks large."""
    effects = [_effect(scores, position) for position in range(len(scores.keys))]
    extent = [dot[:2] for _, _, dots in effects for dot in dots]
    for key, (names, means, dots) in zip(scores.keys, effects, strict=True):
        plot = Plot(extent, (key, "Search accuracy, %"), (350, 240), names)
        plot.dots(means, BLUE, "mean")
        plot.dots(dots, FAINT, "each seed", hollow=True)
        if len(names) > 1:
            yield key, plot.svg()


def _effect(scores: Column, position: int) -> tuple[list[str], list[Dot], list[Dot]]:
    """One key's values, with their accuracy over the other keys and the folds: in all, and for each seed."""
    names, members = _bins([setting[position] for setting in scores.settings])
    seeds, means, dots = np.array([seed for seed, _ in scores.repeats]), list[Dot](), list[Dot]()
    for x, name in enumerate(names):
        own = 100 * scores.values[members == x]
        means.append((x, np.nanmean(own), f"{name}: {np.nanmean(own):.1f}%"))
        for seed in dict.fromkeys(seeds[~np.isnan(own).all(axis=0)][:MOST_ROWS]):
            dots.append((x + 0.12, np.nanmean(own[:, seeds == seed]), f"{name}, seed {seed}"))
    return names, means, dots


def _bins(values: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values and each one's place among them. Many numbers, as draws give, fall into ranges."""
    with suppress(ValueError):
        numbers = np.array(values, float)
        distinct = np.unique(numbers)
        bins = np.array_split(distinct, len(distinct) if len(distinct) <= MOST_VALUES else 5)
        names = [f"{own[0]:g}" + f" to {own[-1]:g}" * (len(own) > 1) for own in bins]
        return names, np.searchsorted([own[-1] for own in bins], numbers)
    places = {name: i for i, name in enumerate(dict.fromkeys(values))}
    return list(places), np.array([places[value] for value in values])


def _cost(scores: Column, seconds: dict[Setting, float]) -> Markup:
    points: list[Dot] = []
    for setting, mean in zip(scores.settings, 100 * np.nanmean(scores.values, axis=1), strict=True):
        if setting in seconds:
            name = assignments(dict(zip(scores.keys, setting, strict=True)))
            points.append((seconds[setting], mean, f"{name}: {mean:.1f}%"))
    front: list[Dot] = []
    for point in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    titles = "Seconds of evolution on one core", "Search accuracy, %"
    plot = Plot([point[:2] for point in points], titles, (560, 320))
    plot.dots(points[:: len(points) // MOST_POINTS + 1], BLUE, "a setting", hollow=True)
    plot.dots(front, ORANGE, "beats all quicker ones")
    return plot.svg()
