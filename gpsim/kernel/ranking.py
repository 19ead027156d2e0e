"""Run a program on one query at a time, and rank the references by each tree.

A value is ranked by its key: its bits, moved up over the unused sign, with a tag in the lowest
bit. Keys order as the values do, infinity and NaN come last, and the tag breaks ties.
"""

import numpy as np

from descriptors.jit import jit
from gpsim.kernel import simd
from gpsim.kernel.program import Program
from gpsim.kernel.simd import BLOCK

MISS, HIT, HIDDEN = 0, 1, 0xFFFFFFFF  # Tags. A miss ranks before an equal hit; hidden is last.
INFINITY = 0x7F800000 << 1


@jit
def _padded(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


@jit
def _aligned(length: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(length + 16, np.uint32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + length]


@jit
def _load_leaves(distances: np.ndarray, query: int, slots: np.ndarray, width: int) -> None:
    for leaf in range(len(distances)):
        source, target = distances[leaf, query], slots[leaf * width :]
        for i in range(len(source)):
            target[i] = source[i]


@jit
def count_hits(
    program: Program,
    distances: np.ndarray,
    query_codes: np.ndarray,
    reference_codes: np.ndarray,
    depths: np.ndarray,
) -> np.ndarray:
    steps, ends, roots, n_slots = program
    _, n_queries, n_references = distances.shape
    width = _padded(n_references)
    deepest = _padded(depths.max())
    bits = _aligned(n_slots * width)
    slots = bits.view(np.float32)
    tags, keys, pivots = _aligned(width), _aligned(width), _aligned(BLOCK)
    best = _aligned(width + BLOCK)
    hits = _aligned(len(roots) * deepest)
    for i in range(width):
        tags[i] = HIDDEN
    for query in range(n_queries):
        depth = depths[query]
        if depth == 0:
            continue
        _load_leaves(distances, query, slots, width)
        label, group = query_codes[0, query], query_codes[1, query]
        for i in range(n_references):
            tags[i] = (
                HIDDEN if reference_codes[1, i] == group else HIT if reference_codes[0, i] == label else MISS
            )
        blocks = min(max(1, round(0.9 * width / depth)), width // BLOCK)
        share = min(1.0, 1.2 * depth / n_references)
        guess = (
            min(
                depth,
                int(
                    BLOCK
                    * (
                        1
                        - (1 - share)
                        ** (blocks * n_references / width if blocks * BLOCK == width else blocks)
                    )
                )
                + 1,
                BLOCK,
            )
            - 1
        )
        step = 0
        for tree in range(len(roots)):
            while step < ends[tree]:
                simd.operate(
                    steps[step, 0],
                    slots,
                    steps[step, 1] * width,
                    steps[step, 2] * width,
                    steps[step, 3] * width,
                    width,
                )
                step += 1
            simd.make_keys(bits, roots[tree] * width, tags, keys, width, blocks * BLOCK, pivots)
            simd.sort_block(pivots, 0)
            at = guess
            while True:
                limit = min(np.int64(pivots[at]), INFINITY - 1) if at < BLOCK else INFINITY - 1
                count = simd.compress(keys, width, limit, best)
                if count >= depth or limit == INFINITY - 1:
                    break
                at += 5
            simd.fill_block(best, count, HIDDEN - 1)
            for at in range(0, count, BLOCK):
                simd.sort_block(best, at)
            run = BLOCK
            while run < count:
                for low in range(0, count, BLOCK):
                    high = low ^ (2 * run - BLOCK)
                    if low < high < count:
                        simd.exchange_mirrored(best, low, high)
                gap = run // 2
                while gap >= BLOCK:
                    for low in range(0, count - gap, BLOCK):
                        if not low & gap:
                            simd.exchange(best, low, low + gap)
                    gap //= 2
                run *= 2
                for at in range(0, count if run < count else depth, BLOCK):
                    simd.merge_block(best, at)
            if count > depth:
                simd.fill_block(best, depth, MISS)
            for at in range(0, min(count, depth), BLOCK):
                simd.add_tags(best, at, hits, tree * deepest)
    return hits.reshape(len(roots), deepest)


@jit
def nearest(program: Program, distances: np.ndarray, k: int) -> np.ndarray:
    """The k nearest references (query, tree, rank). Of equals, or of NaN and infinity, the earlier is first."""
    steps, ends, roots, n_slots = program
    _, n_queries, n_references = distances.shape
    width = _padded(n_references)
    bits = _aligned(n_slots * width)
    slots = bits.view(np.float32)
    neighbours, keys = np.empty((n_queries, len(roots), k), np.int64), np.empty(k, np.int64)
    for query in range(n_queries):
        _load_leaves(distances, query, slots, width)
        step = 0
        for tree in range(len(roots)):
            while step < ends[tree]:
                simd.operate(
                    steps[step, 0],
                    slots,
                    steps[step, 1] * width,
                    steps[step, 2] * width,
                    steps[step, 3] * width,
                    width,
                )
                step += 1
            row, found, worst = bits[roots[tree] * width :], neighbours[query, tree], HIDDEN
            for reference in range(n_references):
                key = min(row[reference] << 1 & HIDDEN, INFINITY)
                if key < worst:
                    rank = min(reference, k - 1)
                    while rank and keys[rank - 1] > key:
                        keys[rank], found[rank] = keys[rank - 1], found[rank - 1]
                        rank -= 1
                    keys[rank], found[rank] = key, reference
                    if reference >= k - 1:
                        worst = keys[k - 1]
    return neighbours
