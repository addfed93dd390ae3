"""Find the calls in one text while it arrives, and let go of the rest.

The text is looked at in runs whose ends depend on the text alone, never on where it was cut. A call
that is still open at the end of a run is kept, and is read again once there is twice as much.
"""

import re
from collections.abc import Callable, Collection
from functools import cache

from msgspec import Struct

from toolwire.schemas.limits import Budget, decoding_steps
from toolwire.settings import Settings
from toolwire.text_calls.cursor import LOOKAHEAD, Cursor
from toolwire.text_calls.formats import (
    BROKEN,
    CALL_OBJECT,
    FORMATS,
    KEY_WORDS,
    LOOSE_PARAMETERS,
    WRAPPING,
    WRAPPING_WORDS,
    Format,
    WrittenCall,
    tool_name,
)
from toolwire_codecs.json.arguments import PREVIEW_CHARACTERS, join_pieces

TOO_LARGE = "it is too large"
UNCLOSED_FENCE = "it stands in a code fence that is never closed"
SCANNING_STEPS = 2_000_000  # for all the text of a stream

_STEPS_PER_MARKER = 20
_RUN = 4096
_PIECE = 512  # deltas are joined up to this length, so that each costs no object of its own
_CALL_OVERHEAD = 300
_MAX_LOOSE_KEYS = 64
_LEAD = 40

_THINKING = r"<think>|<thinking>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis<\|message\|>"
_END_OF_THINKING = r"</think>|</thinking>|\[/THINK\]|<channel\|>"
_FENCE = (
    r"```{1,9}+(?: ?[\w+#.-]{0,40}+(?: \w{1,20}=\S{1,80}){0,4}[ \r]{0,9}\n|\w{0,20}+ ?(?=[<{\[]))"
    r"|~~~{1,9}+\w{0,40}\r?\n"
    r"|```(?<=\n```)`{0,9}+[^`\n]{1,200}+\n|~~~(?<=\n~~~)~{0,9}+[^~\n]{1,200}+\n"
)
_BLOCK_QUOTE = r"\n {0,3}>"
_CODE_SPAN = r"```[^\n]{1,1000}?```|``[^\n]{1,1000}?``|`[^`\n]{1,1000}+`"

_LINE_END = re.compile(r"(?=\n)")
_WORDS = re.compile(r"[^\s,;]")
_OPENING_KEY = rf'\s*\{{(?!{CALL_OBJECT})\s*"([^"]{{1,200}})"\s*:'
# How the prose before a call ends.
_IN_SENTENCE = re.compile(
    r"""(?:[\w,] +|(?:^|[\s:])[`"'(*\u201c\u2018\u00ab]+|(?:[\[{]|":)\s*)\Z"""
)
_IN_LAYOUT = re.compile(r"\n(?: {4,}|\t+| *(?:[-*]|\d+\.) +)\Z|(?:<code>|<pre>|<!--)\s*\Z")
_AFTER_COLON = re.compile(r":[\s*]*\Z")
_IN_CODE = re.compile(r"(?:[=(+]|=>|&&|\|\|) *\Z")
# What may be code or prose: a subscript, a comment, a dash, or a word that ran into the call.
_ATTACHED = re.compile(r"(?:[\w)\]]|(?:[#;|&%]|//|->| [-*/<>]) *)\Z")

_Action = Callable[["Scanner", re.Match[str]], None]


class Findings(Struct):
    """The calls of the answer, or of the reasoning."""

    calls: list[WrittenCall] = []
    went_on: bool = False  # prose came after the last of them
    has_prose: bool = False
    overflowed: bool = False  # there were more calls than could be kept
    doubted: int = 0  # how many of the calls have prose after them
    broke: bool = False  # a call's end was not found, so what follows may be part of it

    def go_on(self) -> None:
        for call in self.calls[self.doubted :]:
            call.doubt = call.doubt or "the text goes on after it"
        self.went_on, self.doubted = True, len(self.calls)


class Scanner:
    """A text may hold reasoning too, in tags such as `<think>`."""

    __slots__ = (
        "_budget",
        "_call_bytes",
        "_due",
        "_fenced_call",
        "_in_markup",
        "_is_reasoning",
        "_lead",
        "_markup_start",
        "_names",
        "_pieces",
        "_quotation_end",
        "_settings",
        "_size",
        "_tail",
        "_thinking",
        "answer",
        "loose_keys",
        "reasoning",
    )

    def __init__(
        self, names: Collection[str], settings: Settings, budget: Budget, *, reasoning: bool
    ) -> None:
        self._budget = budget  # once it is used up, the rest of the text is passed over
        self.answer, self.reasoning = Findings(), Findings()
        self.loose_keys: set[str] = set()  # of arguments that belong to no call in the text
        self._names, self._settings = names, settings
        self._is_reasoning = self._thinking = reasoning
        self._pieces: list[str] = []
        self._tail = "\n"
        self._size = self._call_bytes = 0
        self._due = _RUN
        self._lead = ""  # the end of the last prose
        self._in_markup = False  # no prose has come since the last call or tag
        self._markup_start = 0  # of the last stretch of markup, in the run that it began in
        self._quotation_end: re.Pattern[str] | None = None
        self._fenced_call: WrittenCall | None = None

    @property
    def buffered_bytes(self) -> int:
        keys = sum(map(len, self.loose_keys))
        return self._size + len(self._tail) + self._call_bytes + keys

    def feed(self, text: str) -> None:
        self._tail += text
        if len(self._tail) > _PIECE:
            self._pieces.append(self._tail)
            self._size += len(self._tail)
            self._tail = ""
            if self._size > self._due:
                self._catch_up()

    def close(self) -> None:
        if self._pieces or self._tail != "\n":
            self._scan(self._catch_up(), final=True)
        if self._fenced_call:
            self._keep([self._fenced_call])
        self._pieces, self._size = [], 0

    def read_whole(self, text: str) -> str:
        """In place of `feed` and `close`. Returns the text without the calls that end it."""
        self._scan(self._tail + text, final=True)
        if not self.answer.calls or self.answer.went_on:
            return text
        return text[: self._markup_start - len(self._tail)].rstrip()

    def _catch_up(self) -> str:
        text, start = join_pieces([*self._pieces, self._tail]), 0
        while len(text) - start > self._due:
            used = self._scan(text[start : start + self._due], final=False)
            start += used
            self._due = min(max(_RUN, 2 * (self._due - used)), self._longest_call + _RUN)
        text = text[start:]
        self._pieces, self._tail, self._size = [text], "", len(text)
        return text

    @property
    def _longest_call(self) -> int:
        return 2 * self._settings.max_argument_bytes + _RUN  # tags take room too

    @property
    def _findings(self) -> Findings:
        return self.reasoning if self._thinking else self.answer

    def _scan(self, text: str, *, final: bool) -> int:
        """Returns how much of the text is done with."""
        sure = len(text) if final else len(text) - LOOKAHEAD
        at, markers = 0, _markers(words=any(map(text.__contains__, KEY_WORDS)))
        opening = not (self._lead or self._in_markup or self._thinking)
        if opening and (first := re.match(_OPENING_KEY, text)):
            self.loose_keys.add(first[1])
        self._budget.charge(sum(map(text.count, "<[{`")) if len(text) > _PIECE else 0)
        while at < sure:
            if self._budget.left < 0:
                return len(text)
            self._budget.charge(_STEPS_PER_MARKER)
            if self._quotation_end:
                at = self._skip_quotation(self._quotation_end, text, at, sure)
                continue
            found = markers.search(text, at)
            start = min(found.start(), sure) if found else sure
            self._pass(text[at:start])
            if start == sure:
                return sure
            marker, rule = _rule_at(text, start)
            if not self._in_markup:
                self._markup_start = start
            if not isinstance(rule, Format):
                rule(self, marker)
                at = marker.end()
                continue
            cursor, calls = self._read(rule, marker)
            if cursor.at > sure:
                if len(text) - start <= self._longest_call:
                    return start
                for call in calls[-1:]:
                    call.doubt, call.arguments = TOO_LARGE, ""
                    call.markup = call.markup[:PREVIEW_CHARACTERS]
            at = max(cursor.at, start + 1)
            if calls and not self._is_example(rule, calls, cursor):
                self._keep(calls)
            else:
                self._pass(text[start:at])
        return at

    def _read(self, form: Format, marker: re.Match[str]) -> tuple[Cursor, list[WrittenCall]]:
        cursor = Cursor(marker.string, marker.start() if form.body else marker.end())
        calls = form.parse(cursor, marker)
        self._budget.charge(decoding_steps(marker.string[marker.start() : cursor.at]))
        for call in calls:
            if call.name not in self._names:
                call.name = tool_name(call.name)
        if form.plain and not any(call.name in self._names for call in calls):
            calls = []
        return cursor, calls

    def _is_example(self, form: Format, calls: list[WrittenCall], cursor: Cursor) -> bool:
        """Judge by the prose around. Calls that may as well be meant get a doubt, and stay."""
        lead = self._lead
        in_sentence, introduced = _IN_SENTENCE.search(lead), _AFTER_COLON.search(lead)
        last = calls[-1]
        broke_off = last.doubt == TOO_LARGE or (
            last.doubt == BROKEN and last.name and last.arguments
        )
        gap = None if broke_off else _gap_before_prose(cursor)
        if in_sentence and gap is not None and "\n" not in gap:
            return True
        # With no token of its own, it may be data, code, or a link in Markdown.
        if form.body and (in_sentence or gap == "" or (introduced and gap is not None)):
            return True
        bare = form.plain and not self._in_markup
        if bare and form.body and _IN_CODE.search(lead):
            return True
        attached = bare and (_IN_CODE.search(lead) or _ATTACHED.search(lead))
        if in_sentence or attached or _IN_LAYOUT.search(lead) or (form.body and introduced):
            for call in calls:
                call.doubt = call.doubt or "it may be an example"
        return False

    def _keep(self, calls: list[WrittenCall]) -> None:
        findings = self._findings
        if findings.went_on and self._thinking:  # the earlier ones were drafts
            self._call_bytes -= sum(map(_size_of, findings.calls))
            findings.calls, findings.doubted, findings.overflowed = [], 0, False
        for call in calls:
            # As many again may turn out to be echoes.
            if len(findings.calls) > 2 * self._settings.max_calls_per_stream:
                findings.overflowed = True
                break
            if findings.broke or (findings.calls and findings.calls[-1].doubt):
                call.doubt = call.doubt or "it follows a call that could not be trusted"
            findings.broke |= call.doubt in (BROKEN, TOO_LARGE)
            findings.calls.append(call)
            self._call_bytes += _size_of(call)
        findings.went_on = False
        self._in_markup = True

    def _pass(self, prose: str) -> None:
        """Take note of text that is no call."""
        if _WORDS.search(prose):
            self._findings.has_prose = True
            self._findings.go_on()
            self.answer.go_on()
            if self._in_markup:
                self._in_markup, self._lead = False, ""
        if not self._in_markup:
            self._lead = (self._lead + prose[-_LEAD:])[-_LEAD:]

    def _skip_quotation(self, end: re.Pattern[str], text: str, at: int, sure: int) -> int:
        found = end.search(text, at)
        if found and found.start() < sure:
            self._quotation_end = self._fenced_call = None
            self._lead = "\n"
            return found.end()
        while end is not _LINE_END and not self._fenced_call:
            inside = _markers().search(text, at)
            if not inside or inside.start() >= sure:
                break
            self._budget.charge(_STEPS_PER_MARKER)
            marker, rule = _rule_at(text, inside.start())
            at = marker.end()
            if isinstance(rule, Format) and not rule.plain:
                cursor, calls = self._read(rule, marker)
                at = cursor.at
                for call in calls[:1]:
                    preview = call.markup[:PREVIEW_CHARACTERS]
                    self._fenced_call = WrittenCall(call.name, preview, "", UNCLOSED_FENCE)
        return sure

    # What the markers other than calls do

    def _start_thinking(self, marker: re.Match[str]) -> None:
        # After prose, a tag that is no special token may be a mention.
        self._thinking |= not self.answer.has_prose or "|" in marker[0]
        self._in_markup, self._lead = True, ""

    def _stop_thinking(self, marker: re.Match[str]) -> None:
        if not (self._thinking or self.reasoning.has_prose or marker[0] == "<|end|>"):
            # The prompt may have opened the tag.
            self.reasoning, self.answer = self.answer, Findings()
        self._thinking = self._is_reasoning
        self._in_markup, self._lead = True, ""
        if not self.answer.calls:
            self._markup_start = marker.end()

    def _open_fence(self, marker: re.Match[str]) -> None:
        self._pass(marker[0])
        fence = marker[0][0] * (len(marker[0]) - len(marker[0].lstrip("`~")))
        self._quotation_end = re.compile(rf"""{fence}[`~]{{0,9}}+(?![\w"'])""")

    def _open_block_quote(self, marker: re.Match[str]) -> None:
        self._pass(marker[0])
        self._quotation_end = _LINE_END

    def _pass_code_span(self, marker: re.Match[str]) -> None:
        self._pass("code")

    def _pass_wrapping(self, marker: re.Match[str]) -> None:
        self._in_markup = True

    def _note_parameter(self, marker: re.Match[str]) -> None:
        self._pass(marker[0])
        if len(self.loose_keys) < _MAX_LOOSE_KEYS:
            self.loose_keys.add(marker["key"].strip())


_RULES: tuple[tuple[str, Format | _Action], ...] = (
    *((form.marker, form) for form in FORMATS.values()),
    (_THINKING, Scanner._start_thinking),
    (rf"{_END_OF_THINKING}|<\|end\|>", Scanner._stop_thinking),
    (WRAPPING, Scanner._pass_wrapping),
    (WRAPPING_WORDS, Scanner._pass_wrapping),
    *((tag, Scanner._note_parameter) for tag in LOOSE_PARAMETERS),
    (_FENCE, Scanner._open_fence),
    (_CODE_SPAN, Scanner._pass_code_span),
    (_BLOCK_QUOTE, Scanner._open_block_quote),
)


@cache  # compiled on first use, so that no command starts more slowly
def _markers(*, words: bool = True) -> re.Pattern[str]:
    """Those that start with a letter make the search stop at much of any prose."""
    markers = (marker for marker, _ in _RULES if words or not marker[0].isalpha())
    return re.compile(re.sub(r"\(\?P<\w+>", "(?:", "|".join(markers)))


@cache
def _compiled_rules() -> list[tuple[re.Pattern[str], Format | _Action]]:
    return [(re.compile(marker), rule) for marker, rule in _RULES]


def _rule_at(text: str, start: int) -> tuple[re.Match[str], Format | _Action]:
    """The first rule that matches where the search found one."""
    for pattern, rule in _compiled_rules():
        if marker := pattern.match(text, start):
            return marker, rule
    raise AssertionError("the search is made of these rules")


def _gap_before_prose(cursor: Cursor) -> str | None:
    """What stands between the end of a call's markup and prose. None if no prose comes next."""
    text, at = cursor.text, cursor.at
    while words := _WORDS.search(text, at, cursor.at + LOOKAHEAD // 2):
        if not _markers().match(text, words.start()):
            return text[at : words.start()]
        marker, rule = _rule_at(text, words.start())
        if rule is not Scanner._pass_wrapping:
            break
        at = marker.end()
    return None


def _size_of(call: WrittenCall) -> int:
    parts = 0 if isinstance(call.arguments, str) else len(call.arguments)
    return _CALL_OVERHEAD * (1 + parts) + 2 * len(call.markup)
