"""TF-IDF and visual words, against scikit-learn, SciPy and OpenCV."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from descriptors.arrays import ragged
from descriptors.fitted import tfidf, words
from descriptors.image import sift

RANDOM = np.random.default_rng(0)
VOCABULARY = ["CT", "ct,", "x-ray", "T1", "fígado", "肝", "of", "the", *(f"w{i}" for i in range(40))]
TEXTS = ragged([" ".join(RANDOM.choice(VOCABULARY, RANDOM.integers(3, 60))) for _ in range(50)])
BAGS = ragged([RANDOM.integers(256, size=(n, 128), dtype=np.uint8) for n in (0, 1500, 3, *[200] * 20)])


def test_tfidf_matches_scikit_learn():
    reference = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True).fit(TEXTS[:5])
    expected, state = reference.transform(TEXTS).toarray(), tfidf.fit(TEXTS[:5])
    vectors = tfidf.transform(state, TEXTS)
    assert list(state["vocabulary"]) == list(reference.get_feature_names_out())
    assert_allclose(vectors.toarray()[:, :-1], expected, rtol=1e-6)
    assert_allclose(tfidf.distances(vectors, vectors), cdist(expected, expected), atol=1e-6)


@pytest.mark.parametrize("training", [["liver", "lung"], ["", ""]])
def test_a_text_without_known_words_is_near_only_to_its_like(training):
    vectors = tfidf.transform(tfidf.fit(ragged(training)), ragged(["", "unseen", "liver"]))
    assert_allclose(tfidf.distances(vectors[:1], vectors), [[0, 0, 2**0.5 if training[0] else 0]])


@pytest.mark.parametrize(("method", "inputs"), [(tfidf, TEXTS), (words, BAGS)])
def test_blocks_and_threads_change_no_bit(method, inputs):
    with threadpool_limits(1):
        state = method.fit(inputs)
        vectors = method.transform(state, inputs)
    np.testing.assert_equal(method.fit(inputs), state)
    whole = method.distances(vectors, vectors)
    assert_array_equal(whole, whole.T)
    assert not whole.diagonal().any()
    for i in range(len(inputs)):
        alone = method.transform(state, inputs[i : i + 1])
        assert_array_equal(method.distances(alone, vectors[3:9]), whole[i : i + 1, 3:9])


def test_words_by_hand():
    bags = ragged([np.array([[1], [2], [9]], np.uint8), np.empty((0, 1), np.uint8)])
    shares = words.transform({"codebook": np.array([[0], [10]], np.uint8)}, bags)
    assert_allclose(shares, [[2 / 3, 1 / 3], [0, 0]])


def test_words_are_the_exactly_nearest_centres_even_for_the_largest_bytes():
    rows, centres = (RANDOM.integers(253, 256, size=(n, 128), dtype=np.uint8) for n in (1500, 50))
    counts = np.bincount(cdist(rows, centres, "sqeuclidean").argmin(axis=1), minlength=50)
    assert_allclose(words.transform({"codebook": centres}, ragged([rows]))[0], counts / 1500)


def test_the_codebook_is_about_as_good_as_scikit_learns(monkeypatch):
    monkeypatch.setattr(words, "WORDS", 30)
    monkeypatch.setattr(words, "SHARE", 1)
    rows = RANDOM.integers(256, size=(3000, 3), dtype=np.uint8)
    error = cdist(rows, words.fit(ragged([rows]))["codebook"], "sqeuclidean").min(axis=1).sum()
    assert error < 1.1 * KMeans(30, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize("shape", [(1, 1), (1, 256), (256, 3), (32, 32)])
def test_a_blank_image_has_no_keypoints_and_a_zero_vector(shape):
    bags = ragged([sift.extract(np.zeros((*shape, 3), np.uint8))])
    assert bags[0].shape == (0, 128)
    assert not words.transform(words.fit(bags), bags).any()


def test_bytes_lose_nothing_of_opencvs_keypoints():
    import cv2

    grey = RANDOM.integers(256, size=(16, 16), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    rows = sift.extract(np.dstack([grey] * 3))
    assert rows.dtype == np.uint8
    assert len(rows) > 10
    assert_array_equal(rows, cv2.SIFT.create().detectAndCompute(grey, None)[1])
