"""Time each descriptor's distance matrix beside a plain one, on one core.

The plain one is scikit-learn's for L1 and L2, NumPy's for Tanimoto and SciPy's for the colour layout.

python -m benchmarks.distances LABELS.csv
"""

from functools import partial

from sklearn.metrics import pairwise_distances
from threadpoolctl import threadpool_limits

from benchmarks.extraction import difference, header, images_from_arguments, row, timed
from descriptors.distances import CLD, pairwise
from descriptors.extraction import describe
from descriptors.registry import DESCRIPTORS
from tests.descriptors.references import cld_distances, tanimoto_distances

REPEATS = 3
PLAIN = {"tanimoto": tanimoto_distances, CLD: cld_distances}


def main() -> None:
    images = images_from_arguments(__doc__, 1000)
    print(f"Milliseconds for {len(images)} × {len(images)} distances, best of {REPEATS}\n{header('plain')}")
    descriptors = list(DESCRIPTORS.values())
    described = describe(images, descriptors)
    for descriptor in descriptors:
        queries = described[descriptor.name]
        references = queries.copy()  # Both sides compute every pair.
        plain = PLAIN.get(descriptor.metric, partial(pairwise_distances, metric=descriptor.metric))
        theirs = ours = float("inf")
        for _ in range(REPEATS):
            their_time, expected = timed(plain, queries, references)
            our_time, actual = timed(pairwise, queries, references, descriptor.metric)
            theirs, ours = min(theirs, their_time), min(ours, our_time)
        name = f"{descriptor.name} ({'sparse' if descriptor.sparse else descriptor.n_features})"
        print(row(name, theirs, ours, difference(actual, expected)))


if __name__ == "__main__":
    with threadpool_limits(1):  # The plain L2 and Tanimoto are matrix products.
        main()
