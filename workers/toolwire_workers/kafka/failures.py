"""A deadline for every broker call, and a cause in words for every failure."""

import errno
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import anyio
from aiokafka import errors

from toolwire_workers.errors import BrokerError, RefusedError, RunError

T = TypeVar("T")

_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidGroupIdError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeout,
    errors.PolicyViolationError,
    errors.SaslAuthenticationFailed,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.UnsupportedSaslMechanismError,
)
# Codes that mean "ask again", and that aiokafka does not take so.
_PASSING = {
    9: "the replica is not available",
    78: "the new leader does not know its offsets yet",
    88: "a transaction that holds the offset is not settled",
}
_NEW_SHORTAGE_SECONDS = 60.0

logger = logging.getLogger(__name__)
_deadline: ContextVar[anyio.CancelScope | None] = ContextVar("deadline", default=None)
# Descriptors belong to the process, and aiokafka's tasks swallow the error.
_out_of_descriptors_at = float("-inf")


class NotYetError(errors.KafkaError):  # type: ignore[misc]
    retriable = True

    def __str__(self) -> str:
        return str(self.args[0])


class UnreachableError(NotYetError, errors.NodeNotReadyError):  # type: ignore[misc]
    """No connection, or a broken one. At this kind, aiokafka looks for its coordinator again."""


class NotAdmittedError(UnreachableError):
    """The broker refused our login, or we its certificate."""


class InvalidRecordError(errors.UnknownError):  # type: ignore[misc]
    """aiokafka lacks this code, and would raise it as it does a server's passing fault."""

    errno, message = 87, "INVALID_RECORD"


errors.kafka_errors[InvalidRecordError.errno] = InvalidRecordError


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, (NotAdmittedError, *_REFUSALS))


def explain(action: str, error: BaseException) -> RunError:
    # aiokafka wraps what its background tasks raise.
    while type(error) is errors.KafkaError and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.CommitFailedError):  # its text advises settings that we do not have
        return BrokerError(f"cannot {action}: the group has rebalanced")
    kind = RefusedError if is_refusal(error) else BrokerError
    return kind(f"cannot {action}: {str(error) or type(error).__name__}")


@contextmanager
def broker_call(
    action: str, seconds: float, last_cause: Callable[[], str | None] = lambda: None
) -> Iterator[None]:
    """Bound the block in time, and raise what goes wrong in it as an error that says `action`."""
    began = time.monotonic()
    with anyio.move_on_after(seconds) as deadline:
        outer = _deadline.set(deadline)
        try:
            yield
        # aiokafka trips over its own state once a producer or a connection has failed.
        except (errors.KafkaError, OSError, AssertionError, KeyError) as error:
            raise explain(action, error) from error
        finally:
            _deadline.reset(outer)
    if deadline.cancelled_caught:
        if cause := descriptor_shortage(began) or last_cause():
            raise BrokerError(f"cannot {action} in {seconds:g} s: {cause}")
        raise BrokerError(f"cannot {action}: no answer in {seconds:g} s")


async def wait_out_throttle(seconds: float) -> None:
    """A wait that the broker asked for is no failure, so it does not use up the deadline."""
    if seconds > 0:
        if deadline := _deadline.get():
            deadline.deadline += seconds
        await anyio.sleep(seconds)


def check(code: int, detail: str | None = None) -> None:
    """Raise the error that a reply's code stands for."""
    if code in _PASSING:
        raise NotYetError(_PASSING[code])
    if code:
        raise errors.for_code(code)(*([detail] if detail else []))


def only(entries: Sequence[T] | None) -> T:
    """The entry of a reply for the one topic or partition that was asked about."""
    if not entries:
        raise NotYetError("the reply lacks what was asked for")
    return entries[0]


def note_failed_connection(error: BaseException) -> None:
    """A failed name lookup hides that it had no descriptor, so one is tried for."""
    global _out_of_descriptors_at
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as own:
        error = own
    if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
        before, _out_of_descriptors_at = _out_of_descriptors_at, time.monotonic()
        if _out_of_descriptors_at - before > _NEW_SHORTAGE_SECONDS:  # a reader has no deadline
            logger.warning("cannot connect to Kafka: %s", descriptor_shortage(before))


def descriptor_limit() -> int:
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else 1 << 16


def descriptor_shortage(since: float) -> str | None:
    if _out_of_descriptors_at < since:
        return None
    return f"out of file descriptors; raise `ulimit -n`, which is {descriptor_limit()}"


def silence_aiokafka() -> None:
    """Commands say in one line what went wrong, so aiokafka's own commentary is dropped."""
    for name in ("aiokafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
