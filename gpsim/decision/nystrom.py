"""The kernel classifiers of a large collection: they learn from every row, but compare only with a sample.

With K from the rows to those references, the duals are (KᵀK + λ K_ref)⁻¹ KᵀY (Nyström's method).
The rows pass once for each kernel, so time grows with their number and memory does not.
"""

import numpy as np

from gpsim.decision.ridge import Kernels, Leaves, judged, kernel_block, kernel_matrix, tune
from gpsim.progress import track
from gpsim.threads import cores, in_threads, one_blas_thread, spans

BATCH = 4096  # Rows in one product.
AT_ONCE = 2  # Kernels. Each takes about 32 bytes for each pair of references.


def fit_low_rank(
    leaves: Leaves,
    codes: np.ndarray,
    references: np.ndarray,
    held: np.ndarray,
    sample: np.ndarray,
    threads: int | None,
) -> Kernels:
    """`references` are positions among the rows, and `sample` among those.

    Rows in the mask `held` come last. Just before, they are scored by classifiers that know nothing of them.
    """
    classes, out = codes[0], held[references]
    shares = np.bincount(classes) / len(classes)

    def among(rows: np.ndarray, columns: np.ndarray, layers: np.ndarray | None) -> np.ndarray:
        return leaves(references[rows], references[columns], layers)

    def fit(i: int) -> tuple[np.ndarray, np.ndarray]:
        gram = kernel_matrix(among, len(references), powers, mixes[i]).astype(np.float64)
        cross = gram[np.ix_(out, ~out)]
        gram *= ridges[i]
        gram.flat[:: len(gram) + 1] += ridges[i] ** 2 / 2  # Keeps it definite, even for a kernel that is not.
        sums, scores = np.zeros((2, len(references), len(shares)))

        def learn(rows: np.ndarray) -> None:
            for batch in (rows[span] for span in spans(len(rows), BATCH)):
                kernel = kernel_block(leaves, batch, references, powers, mixes[i]).astype(np.float64)
                gram[:] += kernel.T @ kernel
                sums[:] += kernel.T @ ((classes[batch, None] == np.arange(len(shares))) - shares)

        learn(np.flatnonzero(~held))
        scores[out] = cross @ np.linalg.solve(gram[np.ix_(~out, ~out)], sums[~out])
        learn(np.flatnonzero(held))
        return np.linalg.solve(gram, sums), scores

    with one_blas_thread():
        powers, mixes, ridges, _ = tune(among, codes[:, references], sample)
        # The mixed kernel needs every descriptor, so it starts first.
        fits = in_threads(fit, range(len(mixes))[::-1], min(threads or cores(), AT_ONCE))
        duals, scores = np.array(list(track(fits, "Kernels", [1] * len(mixes)))[::-1], np.float32).swapaxes(
            0, 1
        )
    return Kernels(powers, mixes, duals, scores, out & judged(*codes)[references])
