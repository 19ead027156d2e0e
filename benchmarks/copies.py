"""What finding near copies costs, what it joins, and which copies it finds.

    python -m benchmarks.copies LABELS.csv [--scale]

The cost is set against indexing with the default descriptors, both on one core. With --scale, it also
times the search on ten and a hundred times as many sketches, which are mixtures of the real ones.
"""

import argparse
import io
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import gpsim
from descriptors.image import sketch
from descriptors.loading import load_image
from gpsim.data.indexing.copies import find_copies
from gpsim.report.terminal import table

# For each kind of copy: its size, and its JPEG quality.
COPIES = {"90%": (0.9, 75), "50%": (0.5, 75), "25%": (0.25, 75), "quality 30": (1, 30), "quality 10": (1, 10)}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def copy_of(pixels, factor, quality):
    image, stream = Image.fromarray(pixels), io.BytesIO()
    image.resize([max(1, round(side * factor)) for side in image.size]).save(stream, "JPEG", quality=quality)
    return load_image(Path("copy.jpg"), stream.getvalue())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        indexing, _ = timed(gpsim.index, options.labels, Path(folder, "store.h5"), workers=1)
        with gpsim.Store(Path(folder, "store.h5")) as store:
            items = store.items
    images = list(map(load_image, items.paths))
    sketching, sketches = timed(lambda: np.array(list(map(sketch.extract, images))))
    searching, firsts = timed(find_copies, sketches, items.training_labels().tolist())
    sizes, sets_by_class = np.bincount(firsts), Counter(items.labels[row] for row in set(firsts))
    rows = [
        ("share of the indexing time", f"{(sketching + searching) / indexing:.1%}"),
        ("images in a set of copies", f"{sizes[sizes > 1].sum() / len(images):.1%}"),
        ("largest set", sizes.max()),
        ("fewest sets in a class", min(sets_by_class.values())),
    ]
    for name, change in COPIES.items():
        copies = np.array([sketch.extract(copy_of(image, *change)) for image in images[1::5]])
        firsts = find_copies(np.vstack([sketches, copies]), [""] * (len(images) + len(copies)))
        rows.append(
            (f"found at {name}", f"{np.mean(firsts[len(images) :] == firsts[1 : len(images) : 5]):.1%}")
        )
    for count in (10 * len(images), 100 * len(images)) if options.scale else ():
        pairs = np.random.default_rng(0).integers(len(images), size=(2, count))
        seconds, _ = timed(find_copies, sketches[pairs].mean(axis=0), [""] * count)
        rows.append((f"ms to search, per image of {count:,}", 1e3 * seconds / count))
    print(table(("figure", "value"), rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
