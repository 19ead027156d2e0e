"""Time each descriptor's L1 matrix beside scikit-learn's, on one core.

python -m benchmarks.distances LABELS.csv
"""

from sklearn.metrics import pairwise_distances

from benchmarks.extraction import difference, header, images_from_arguments, row, timed
from descriptors.distances import pairwise
from descriptors.extraction import describe
from descriptors.registry import resolve

REPEATS = 3


def main() -> None:
    images = images_from_arguments(__doc__, 1000)
    print(f"Milliseconds for {len(images)} × {len(images)} distances, best of {REPEATS}\n{header('sklearn')}")
    descriptors = resolve(["paper"])
    described = describe(images, descriptors)
    for descriptor in descriptors:
        queries = described[descriptor.name]
        references = queries.copy()  # Both sides compute every pair.
        theirs = ours = float("inf")
        for _ in range(REPEATS):
            their_time, expected = timed(pairwise_distances, queries, references, "l1")
            our_time, actual = timed(pairwise, queries, references, "l1")
            theirs, ours = min(theirs, their_time), min(ours, our_time)
        name = f"{descriptor.name} ({'sparse' if descriptor.sparse else descriptor.n_features})"
        print(row(name, theirs, ours, difference(actual, expected)))


if __name__ == "__main__":
    main()
