"""Whether a model that only writes or thinks is saying anything new. Each sentence is a step."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from watchdogd.core.facts.repetition import Repetition, Step

_LONGEST_SENTENCE = 200
_SENTENCE = (
    rf"[^\n]{{0,{_LONGEST_SENTENCE}}}?(?:\n|[.!?] |[\u3002\uff01\uff1f])"
    # Text with no full stop is cut between words, or else anywhere.
    rf"|(?=.{{{_LONGEST_SENTENCE + 2}}})(?:.{{1,{_LONGEST_SENTENCE}}} |.{{{_LONGEST_SENTENCE}}})"
)
_TABLE_LIST_OR_CODE = r"\t|  | ?(?:[|>#{}\[\]<\u2022]|[-*+] |\d+[.)] )"
_FENCE = r"\s*(`{3,}|~{3,})"


class Words(NamedTuple):
    """One event's piece of text or thinking."""

    seq: int
    at: float
    text: str


class Prose(NamedTuple):
    """What the model has written since its last call. Its size is bounded."""

    after_seq: int
    """Of that call."""
    seq: int
    """The run has been read this far."""
    repetition: Repetition = Repetition()
    unfinished: str = ""
    fence: str = ""
    """What opened the block of code that it is in."""
    line_is_plain: bool | None = None
    """None at the start of a line."""

    def extended(self, events: Iterable[Words]) -> "Prose":
        prose, next_sentence = self, re.compile(_SENTENCE).match
        for words in events:
            text, taken = prose.unfinished + words.text, 0
            while sentence := next_sentence(text, taken):
                prose, taken = prose._after(sentence[0], words.at), sentence.end()
            prose = prose._replace(seq=words.seq, unfinished=text[taken:])
        return prose

    def _after(self, sentence: str, at: float) -> "Prose":
        """Tables, lists and code may repeat themselves. They can end a loop, but never make one."""
        fence, is_plain, repetition = self.fence, self.line_is_plain, self.repetition
        if is_plain is None:
            if marks := re.match(_FENCE, sentence):
                is_closing = fence and marks[1].startswith(fence)
                fence = "" if is_closing else fence or marks[1]
            is_plain = not (fence or marks or re.match(_TABLE_LIST_OR_CODE, sentence))
        said = sentence.strip()
        if said and not (is_plain and _is_words(said)) and hash(said) in repetition.recent:
            repetition = repetition._replace(recent=repetition.recent_with(hash(said)))
        elif said:
            repetition = repetition.after(hash(said), Step("text", said, at, at))
        line_is_plain = None if sentence.endswith("\n") else is_plain
        return self._replace(repetition=repetition, fence=fence, line_is_plain=line_is_plain)


def _is_words(said: str) -> bool:
    """As against numbers, or a table or code that has no marks at the start of its lines."""
    is_code = re.search(r"[|=\t]|[;{]$", said) and not said.endswith((".", "!", "?"))
    return 2 * sum(map(str.isalpha, said)) > len(said) and not is_code
