"""This module gets jobs into a queue that refuses a submission, or fails to answer, now and then."""

import shlex
import time
from collections.abc import Callable, Sequence

from gpsim.cluster.queues import Queue, QueueEntry, Refusal
from gpsim.cluster.workers import ClusterError
from gpsim.core.progress import duration, log

FIRST_PAUSE, LONGEST_PAUSE = 1, 60  # Seconds between tries. Each pause is twice the last.
# A queue that has taken no job yet most likely objects to the cluster file. Unless that sets `wait`,
# the user hears of it after this many seconds, and not after a day.
FIRST_PATIENCE = 30
MOST_SILENCES = 3  # Unanswered searches for a failed submission, before the risk of a double is taken.
CANCEL_TRIES, CANCEL_SECONDS = 4, 60  # No further try starts after either.


class Submitter:
    """A submitter submits jobs of one role, and keeps the name of each that may be in the queue unseen."""

    def __init__(self, queue: Queue, role: str, script: Callable[[str], str]) -> None:
        """Prepare to submit. `script` returns the text for a job of a given name."""
        self._queue = queue
        self._role = role
        self._script = script
        self._patience = queue.cluster.wait or FIRST_PATIENCE
        self._has_succeeded = False
        self._refused_since = 0.0
        self._next_try = 0.0
        self._pause = 0.0
        self._silences = 0
        self.refusal: Refusal | None = None  # The latest, until a submission succeeds.
        self.unseen: set[str] = set()

    def attempt(self) -> tuple[str, QueueEntry] | None:
        """Return one more job with its name, or None if that must be tried again later."""
        if time.monotonic() < self._next_try:
            return None
        if self.refusal:
            listed = self._queue.find(self.unseen)
            if listed:
                return self._succeed(*listed.popitem())
            self._check_patience()
            if listed is None and self._silences < MOST_SILENCES:
                self._silences += 1
                self._postpone()
                return None
        name = self._queue.new_name(self._role)
        self._silences = 0
        try:
            return self._succeed(name, self._queue.submit(name, self._script(name)))
        except Refusal as refusal:
            self.unseen.add(name)
            if not self.refusal:
                self._refused_since = time.monotonic()
                log.warning(f"{refusal} Trying again.")
            self.refusal = refusal
            self._postpone()
            return None

    def insist(self) -> QueueEntry:
        """Return one job, however many tries that takes. Doubles that the tries made are cancelled."""
        while not (submitted := self.attempt()):
            time.sleep(max(0, self._next_try - time.monotonic()))
        self.withdraw([])
        _, job = submitted
        return job

    def withdraw(self, jobs: Sequence[QueueEntry]) -> None:
        """Cancel these jobs and the unseen ones. The user is told of any that may be left."""
        left = list(jobs)
        deadline = time.monotonic() + CANCEL_SECONDS
        for number in range(CANCEL_TRIES):
            time.sleep(number * FIRST_PAUSE)
            left = self._queue.cancel(left)  # First, as a queue gives a cancelled job little time.
            if self.unseen and (listed := self._queue.find(self.unseen)) is not None:
                left += self._queue.cancel(list(listed.values()))
                self.unseen.clear()
            if not (left or self.unseen) or time.monotonic() > deadline:
                break
        for cluster in dict.fromkeys(job.cluster for job in left):
            command = self._queue.cancel_command([job for job in left if job.cluster == cluster])
            log.warning(f"Some jobs could not be cancelled. Run '{shlex.join(command)}'.")
        if self.unseen:
            log.warning(f"The queue did not say whether it has the jobs {', '.join(sorted(self.unseen))}.")

    def _succeed(self, name: str, job: QueueEntry) -> tuple[str, QueueEntry]:
        self.unseen.discard(name)
        self.refusal = None
        self._pause = 0
        self._has_succeeded = True
        return name, job

    def _postpone(self) -> None:
        patience = self._queue.cluster.patience if self._has_succeeded else self._patience
        longest = min(LONGEST_PAUSE, patience / 10)  # Even a short wait has several tries.
        self._pause = max(FIRST_PAUSE, min(2 * self._pause, longest))
        self._next_try = time.monotonic() + self._pause

    def _check_patience(self) -> None:
        if not self._has_succeeded and time.monotonic() - self._refused_since > self._patience:
            raise ClusterError(
                f"{self.refusal} That went on for {duration(self._patience)}. "
                "Correct the cluster file, or give it a longer wait if the queue is only busy."
            )
