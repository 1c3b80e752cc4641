"""One pass over one run's output, in bounded memory: its errors, its notable warnings and how it ended."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from matrix.analysis import logtext
from matrix.analysis.causes.rules import fits, rule_for, rules

MOST_ERRORS = 50  # of each role in each build; the first ones decide
MOST_GUESSES = 2000  # lines without a severity that are tried against the rules
LONGEST_LINE = 4000
LINES_BEFORE = 40
LINES_KEPT = 5  # of each notice
_CONTEXT = LINES_BEFORE * 400  # characters

_BUILT = r"Engine (?:built|loaded|deserialized|generation completed) in|Finished engine building|export success"
# Skips the bulk of a log, which is verbose and informative lines, without a step of Python for each.
_CHATTER = rf"(?:{logtext.OWN_STAMP} )?(?:\[TRT\] )?\[[VI]\]|\[TensorRT\] (?:VERBOSE|INFO):"
_NOTABLE = rf"\n(?!(?:{_CHATTER})(?! (?:\[TRT\] )?Engine ))(.+)"
_SHELL_REPORT = (
    r"(?:\S+: line \d+: +\d+ |\[\d+\]\S* +(?:\d+ )?)?"
    r"(?i:Segmentation fault|Abort(?:ed)?|Killed|Bus error|Illegal instruction|Floating point exception)(?:$| {2})"
)
_LAST_WORDS = (
    "(core dumped)", "dumped core", "terminate called ", ": Assertion `", "was killed by SIG", "Fatal Python error",
    "free(): invalid", "double free or corruption", "corrupted size vs",
)  # fmt: skip
# With no severity, these are errors for certain, and the words after them make a line worth trying against the rules.
_ERROR = r"Error Code \d+:|Error\[\d+\]|\) - \w+ Error in |^[\w.]*(?:Error|Exception)(?::|$)|^\[!\] |^what\(\):"
_WORDS = (
    "error", "fail", "assert", "exception", "not ", "no ", "unable", "unsupported", "invalid", "insufficient", "must ",
    "only ", "out of memory", "mismatch", "exceed", "violate", "uniformly", "volume", "incompatible", "illegal",
)  # fmt: skip
_LISTING = ("Name: ", "Layer(", "input: ", "output: ", "doc_string: ", "name: ", "op_type: ")

type Role = Literal["real", "secondary", "aftermath", "harmless"]


@dataclass(eq=False)
class Error:
    line: str  # as logged
    text: str  # less the logger's prefix
    role: Role
    before: list[str]
    more: list[str] = field(default_factory=list)  # the further lines of a message that has several

    @classmethod
    def of(cls, warning: str) -> "Error":
        return cls(warning, logtext.split_tag(warning)[1], "real", [])


class Scan:
    def __init__(self) -> None:
        self.errors: list[Error] = []  # since the last engine was built
        self.survived: list[Error] = []  # before that
        self.error_count = 0
        self.notice_counts: Counter[str] = Counter()
        self.notice_lines: defaultdict[str, list[str]] = defaultdict(list)
        self.banner: re.Match[str] | None = None  # trtexec's last
        self.command: str | None = None
        self.verdict: str | None = None  # trtexec's PASSED or FAILED
        self.built = self.crashed = self.logged = False
        self._roles: Counter[Role] = Counter()
        self._floods: set[str] = set()  # the ends of errors that there was no more room for
        self._guesses = 0
        self._tail = ""
        self._open: Error | None = None  # the error that the next line may continue
        self._end = 0  # of the last line that was looked at

    def feed(self, block: str) -> None:
        """Takes the pieces that logtext gives."""
        self._end = 0
        for found in re.finditer(_NOTABLE, block):
            start = found.start()
            if self._open and block[self._end : start].strip():
                self._open = None
            self.logged = self.logged or bool(start > self._end and block[self._end : start].strip())
            self._end = found.end()
            self._line(found[1][:LONGEST_LINE].strip(), block, start)
        self.logged = self.logged or bool(block[self._end :].strip())
        self._tail = block[-_CONTEXT:]

    def _line(self, line: str, block: str, start: int) -> None:
        if "&&&& " in line and (banner := logtext.BANNER.search(line)):
            self.banner, self._open = banner, None
            self.command = max(banner["command"] or "", self.command or "", key=len)  # either may be cut off
            self.verdict = None if banner["word"] == "RUNNING" else banner["word"]
            return
        if line.startswith(_LISTING) and not self._open:
            return
        severity, text = logtext.split_tag(line)
        if severity:
            self.logged, self._open = True, None
        if severity in (None, "info") and ("ngine" in text or "success" in text) and re.search(_BUILT, text):
            self.built, self._open = True, None
            self.survived, self.errors = (self.survived + self.errors)[-MOST_ERRORS:], []
            self._roles.clear()
            self._floods.clear()
        elif severity == "warning":
            self._notice(line)
        elif severity == "error":
            self._error(line, text, block, start)
        elif not severity:
            self._untagged(line, block, start)

    def _untagged(self, line: str, block: str, start: int) -> None:
        if _is_crash(line):
            self._error(line, line, block, start)
        elif self._open and len(self._open.more) < LINES_BEFORE and _continues(self._open):
            self._open.more.append(line)
        elif re.search(_ERROR, line) or self._reads_as_error(line, block, start):
            self._error(line, line, block, start)
        else:
            self._notice(line)

    def _reads_as_error(self, line: str, block: str, start: int) -> bool:
        """Some programs log TensorRT's messages without their severity."""
        lower = line.lower()
        if self._guesses >= MOST_GUESSES or not any(word in lower for word in _WORDS):
            return False
        self._guesses += 1
        if block[block.rfind("\n", 0, start) + 1 : start].lstrip().startswith('File "'):
            return False  # source code in a traceback
        if fits(rules().harmless, line):
            return False
        found = rule_for(line, ())
        return not found[0].warning if found else fits(rules().aftermath, line)

    def _error(self, line: str, text: str, block: str, start: int) -> None:
        self.crashed = self.crashed or _is_crash(text)
        self.error_count += 1
        self._notice(line)
        self._open = None
        if self._roles["real"] >= MOST_ERRORS or (self.errors and self.errors[-1].text == text):
            return
        if text[-60:] in self._floods:
            return
        role = _role(text)
        self._roles[role] += 1
        if self._roles[role] <= MOST_ERRORS:
            before = (self._tail + block[max(start - _CONTEXT, 0) : start])[-_CONTEXT:]
            # What came before the builder last chose a tactic concerns another layer.
            lines = before.rpartition("Chose Runner Type")[2].split("\n")[-LINES_BEFORE:]
            self._open = Error(line, text, role, [line[:LONGEST_LINE] for line in lines])
            self.errors.append(self._open)
        elif len(self._floods) < MOST_GUESSES:
            self._floods.add(text[-60:])

    def _notice(self, line: str) -> None:
        for rule in rules().notices:
            for text in rule.contains:
                if text in line:
                    self.notice_counts[rule.kind] += 1
                    kept = self.notice_lines[rule.kind]
                    if len(kept) < LINES_KEPT and line not in kept:
                        kept.append(line)
                    return


def _is_crash(text: str) -> bool:
    return any(words in text for words in _LAST_WORDS) or bool(re.match(_SHELL_REPORT, text))


def _continues(error: Error) -> bool:
    """The parser prints a node over many lines, and its reason after the place in its source.

    People also wrap long lines when they paste them.
    """
    last = error.more[-1] if error.more else error.text
    if "--- Begin node ---" in error.text or re.search(r'(?:\d: |^)input: "', error.text):
        return "--- End node ---" not in last
    message = " ".join([error.text, *error.more])
    wrapped = (
        error.role == "real" and len(error.more) < 4 and (last.endswith(":") or message.count("(") > message.count(")"))
    )
    return wrapped or bool(re.search(r"In function \w+:$|Invalid Node - .*$", last))


def _role(text: str) -> Role:
    known = rules()
    if fits(known.harmless, text):
        return "harmless"
    if fits(known.aftermath, text) or re.search(r'(?:\d: |^)(?:input|output): "|^terminate called after', text):
        return "aftermath"
    return "secondary" if fits(known.secondary, text) or _is_crash(text) else "real"
