"""What a partition may write and hold, given its topics and what their brokers have refused."""

from msgspec import Struct, structs

from toolwire.settings import Settings
from toolwire_workers.errors import RecordRefusedError
from toolwire_workers.kafka.records import SMALLEST_LIMIT, before_recompression
from toolwire_workers.worker.options import WorkerOptions

REMEMBERED_BYTES = 256  # for an ended stream
USUAL_WORKER_BYTES, LEAST_USUAL_SHARE = 480 << 20, 80 << 20


class Limits(Struct, frozen=True):
    """The first three are the size of the largest batch that each topic takes."""

    output: int
    dead_letter: int
    journal: int
    input_partitions: int = 1
    letters_need_keys: bool = False
    letters_are_refused: bool = False


def share_memory(settings: Settings, options: WorkerOptions, partitions: int) -> Settings:
    """Lower a partition's limits so that all of the topic's fit one worker.

    The share does not depend on which partitions a worker has, so a rebalance changes no verdict.
    Without `max_worker_bytes`, a limit that was chosen stands, and no share is too small to use.
    """
    is_default = options.max_worker_bytes is None
    share = (options.max_worker_bytes or USUAL_WORKER_BYTES) // partitions
    if is_default:
        share = max(share, LEAST_USUAL_SHARE)
    remembered = min(settings.max_remembered_streams, share // 3 // REMEMBERED_BYTES)
    buffered = min(settings.max_buffered_bytes, share - remembered * REMEMBERED_BYTES)
    if is_default and settings.max_remembered_streams != Settings().max_remembered_streams:
        remembered = settings.max_remembered_streams
    if is_default and settings.max_buffered_bytes != Settings().max_buffered_bytes:
        buffered = settings.max_buffered_bytes
    return structs.replace(settings, max_remembered_streams=remembered, max_buffered_bytes=buffered)


class Refusals:
    """Learns what a topic's config did not tell, so that the next attempt differs from the last."""

    def __init__(self, options: WorkerOptions) -> None:
        self._options = options
        self._ceilings: dict[str, int] = {}
        self._need_keys = self._letter_failed = self._give_up_letters = False

    def note(self, error: RecordRefusedError) -> None:
        ceiling = self._ceilings.get(error.topic)
        if error.too_large and ceiling != SMALLEST_LIMIT:
            lower = error.size // 2 if ceiling else before_recompression(error.size)
            self._ceilings[error.topic] = max(lower, SMALLEST_LIMIT)
        elif error.topic == self._options.dead_letter_topic:
            self._give_up_letters = self._letter_failed
            self._need_keys = self._letter_failed = True

    def note_letters_taken(self) -> None:
        """A passing fault can look like a refusal, so only two in a row give letters up."""
        self._letter_failed = False

    def apply(self, limits: Limits) -> Limits:
        """Letters are given up for one claim only."""
        options, ceiling = self._options, self._ceilings.get
        refused, self._give_up_letters = self._give_up_letters, False
        return Limits(
            min(limits.output, ceiling(options.output_topic, limits.output)),
            min(limits.dead_letter, ceiling(options.dead_letter_topic, limits.dead_letter)),
            min(limits.journal, ceiling(options.journal, limits.journal)),
            limits.input_partitions,
            limits.letters_need_keys or self._need_keys,
            refused,
        )
