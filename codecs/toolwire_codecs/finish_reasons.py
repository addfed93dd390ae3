"""What each finish reason means. Gateways pass them on, so one table serves every dialect."""

from enum import IntEnum


class Outcome(IntEnum):
    """When there are several, the highest stands. From `FILTERED` on, no call may run."""

    CLEAN = 0
    UNKNOWN = 1
    LENGTH = 2
    FILTERED = 3
    ERROR = 4
    ABORTED = 5


ANNOUNCING_CALLS = ("tool_calls", "tool_call", "tool_use", "function_call", "requires_action")

_REASONS = {
    Outcome.CLEAN: (
        *ANNOUNCING_CALLS,
        *("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"),
    ),
    Outcome.UNKNOWN: (
        *("other", "image_other", "no_image", "continuation", "pause_turn", "compaction"),
        *("steered", "idle"),
    ),
    Outcome.LENGTH: (
        *("length", "model_length", "max_tokens", "max_output_tokens", "max_messages"),
        *("model_context_window_exceeded", "reasoning_deadline_exceeded"),
        *("incomplete", "budget_exceeded", "requires_continuation"),
    ),
    Outcome.FILTERED: (
        *("content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened"),
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii"),
        *("image_safety", "image_prohibited_content", "image_recitation", "model_armor"),
        *("jailbreak", "error_toxic"),
    ),
    Outcome.ERROR: (
        *("error", "failed", "network_error", "error_limit", "timeout", "server_timeout"),
        *("insufficient_system_resource", "schema_enforcement_failed", "escalation"),
        *("malformed_function_call", "malformed_response", "malformed_model_output"),
        *("malformed_tool_use", "unexpected_tool_call", "too_many_tool_calls"),
        *("missing_thought_signature", "pup_limited_disabled"),
    ),
    Outcome.ABORTED: (
        *("abort", "aborted", "cancelled", "canceled", "user_cancel"),
        *("client_cancelled", "turn_detected"),
    ),
}
OUTCOMES = {reason: outcome for outcome, reasons in _REASONS.items() for reason in reasons}

# Gemini's two APIs agree on these numbers. They number the rest differently, but all void calls.
_NUMBERS = ("", "stop", "max_tokens", "safety", "recitation", "other")
_LAST_FILTER_NUMBER = 8
_NO_REASON = ("", "null", "unspecified")
# A reason that is not listed yet may still say plainly what it is.
_WORDS = {
    Outcome.FILTERED: (
        "filter",
        "safety",
        "recitation",
        "block",
        "prohibit",
        "guardrail",
        "moderat",
    ),
    Outcome.ERROR: ("error", "fail", "malformed", "disabled"),
    Outcome.ABORTED: ("abort", "cancel"),
}


def plain_reason(reason: object) -> str:
    """A reason as the table spells it, from a name in any case or Gemini's number. Empty: none."""
    text = str(reason or "").lower().removeprefix("finishreason.").removeprefix("finish_reason_")
    if len(text) == 1 and "0" <= text < str(len(_NUMBERS)):
        return _NUMBERS[int(text)]
    return "" if text in _NO_REASON else text.replace("-", "_")


def outcome_of(reason: str) -> Outcome:
    """`reason` is from `plain_reason`."""
    if (outcome := OUTCOMES.get(reason)) is not None:
        return outcome
    if reason.isascii() and reason.isdigit() and len(reason) < 3:
        return Outcome.FILTERED if int(reason) <= _LAST_FILTER_NUMBER else Outcome.ERROR
    for outcome, words in _WORDS.items():
        if any(word in reason for word in words):
            return outcome
    return Outcome.LENGTH if reason.startswith("max_") else Outcome.UNKNOWN
