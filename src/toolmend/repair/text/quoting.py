"""Whether the next character of a reply stands in quoted text, or in the middle of a sentence.

- Blocks: a code fence of any length, `<pre>`, an HTML comment, indented code and a blockquote.
- Inline: code spans and quoted strings. They end with their line.
- An underline of tildes is no fence, and a nested list item is no indented code.
- Cost: prose is only collected. It is read once, when a possible call asks about it.
"""

import re

_FENCE_LINE = re.compile(
    r"^(?P<indent>[ \t]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?)(?P<fence>`{3,}+|~{3,}+)(?P<info>.*)$"
    r"|(?<=[^`\n])(?P<late>`{3,}+)(?P<label>[\w+-]*+)\r?$"
    r"|^[ \t]*+(?P<html><pre\b|<code\b|<!--)|(?P<html_end></pre>|</code>|-->)",
    re.MULTILINE,
)
LIST_ITEM = re.compile(r"[ \t]*+(?:(?:[-*+•]|\d{1,9}[.)])[ \t]|\|)")
_QUOTED_LINE = re.compile(
    rf"(?!{LIST_ITEM.pattern})(?: {{4}}| {{0,3}}\t)"
    r"|[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?(?:>|```|~~~)"
)
_HTML_LINE = re.compile(r"[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?(<pre\b|<code\b|<!--)")
_QUOTES = {"“": "”", "„": "“", "«": "»", "「": "」", "『": "』"}
_INLINE = re.compile(r"`+|\\[\"\\]|[\"“”„«»「」『』']")
_STRAY_TICK = re.compile(r" ` [^\W\d][^`\n]*+\Z")  # a word of its sentence, which opens no span
_SENTENCE_ENDS = tuple(".!?。！？")
_ABBREVIATIONS = ("e.g.", "i.e.", " ex.", " vs.")
_DATA_BEFORE = ('":', "':", ",", "[", "{", "(", "=")
_LINE_START_LENGTH = 200
_RECENT_LENGTH = 1000
_MAX_INLINE = 16384  # of a longer line, only this much of the end is read for quotes


class Quoting:
    def __init__(self) -> None:
        self.unread: list[str] = []
        self.recent = ""  # the end of the prose that has been read
        self._said: list[str] = []
        self._fence = ""  # what would close the open block, be it a fence or HTML
        self._above = ""  # the last whole line
        self._fence_indent = 0
        self._fence_depth = 0
        self._line: list[str] = []
        self._line_start = ""
        self._line_end = ""  # the last few characters of the line, without trailing blanks
        self._last = ""  # the same, across lines
        self._previous = "\n"
        self._inline = ""

    def catch_up(self) -> None:
        text = "".join(self.unread)
        self.unread.clear()
        if not text:
            return
        self._said.append(text)
        self.recent = (self.recent + text[-_RECENT_LENGTH:])[-_RECENT_LENGTH:]
        self._last = (self._last + text.rstrip()[-2:])[-2:]
        lines, newline, rest = text.rpartition("\n")
        if newline:
            lines = "".join(self._line) + lines
            self._read_lines(lines)
            self._above = lines[lines.rfind("\n") + 1 :]
            self._start_line()
        if rest:
            self._read_inline(rest)

    def restart(self, blanks: str = "") -> None:
        """A call or a marker was taken out here, which leaves only these blanks open."""
        self._said += self.unread
        self.unread.clear()
        self._fence = self._last = self._above = self.recent = ""
        self._start_line()
        if indent := blanks.rpartition("\n")[2]:
            self._read_inline(indent)

    def everything(self) -> str:
        return "".join(self._said + self.unread)

    def mark(self) -> int:
        return len(self._said)

    def forget(self, mark: int) -> None:
        """What came after the mark was reasoning, and is no part of the answer."""
        del self._said[mark:]

    @property
    def fence(self) -> str:
        """What would close the code fence that is open, if one is."""
        # Several models put their call straight after the closing fence, with no newline.
        closed = self._fence_depth == 1 and self._closes(self._line_start.strip())
        return self._fence if self._in_code and not closed else ""

    @property
    def _in_code(self) -> bool:
        return self._fence.startswith(("`", "~"))

    @property
    def html(self) -> str:
        """What would close the HTML block that seems to be open, if one does."""
        if self._fence:
            return "" if self._in_code else self._fence
        opener = _HTML_LINE.match(self._line_start)
        return _html_end(opener[1]) if opener and _html_end(opener[1]) not in self.recent else ""

    @property
    def quotes_marker(self) -> bool:
        return bool(self.fence or self.html or self.inline or self.quoted_line)

    @property
    def in_list(self) -> bool:
        """Whether this line is an item of a list or a row of a table."""
        return bool(LIST_ITEM.match(self._line_start))

    @property
    def bare_item(self) -> bool:
        return bool(LIST_ITEM.fullmatch(self._line_start))

    @property
    def inline(self) -> str:
        """What would close the span that is open on this line, if one is."""
        stray = self._inline == "`" and _STRAY_TICK.search(self.recent)
        return "" if self._in_code or stray else self._inline

    @property
    def quoted_line(self) -> bool:
        if LIST_ITEM.match(self._above) and self._line_start.lstrip()[:1].isalpha():
            return False  # an item's second line
        return not self._in_code and bool(_QUOTED_LINE.match(self._line_start))

    @property
    def mid_sentence(self) -> bool:
        end = self._line_end
        finished = end.endswith(_SENTENCE_ENDS) and not end.lower().endswith(_ABBREVIATIONS)
        numbered = self._line_start.strip()[:-1].isdigit()
        return bool(end) and not self._in_code and (numbered or not finished)

    @property
    def in_data(self) -> bool:
        """Whether what comes next would go on with JSON or code."""
        glued = self._previous.isalnum() or self._previous in "_)]"
        return glued or self._last.endswith(_DATA_BEFORE)

    def _start_line(self) -> None:
        self._line = []
        self._line_start = self._line_end = self._inline = ""
        self._previous = "\n"

    def _read_inline(self, text: str) -> None:
        self._line.append(text)
        self._line_start += text[: _LINE_START_LENGTH - len(self._line_start)]
        if words := text.rstrip():
            gap = " " if self._previous.isspace() and self._line_end else ""
            self._line_end = (self._line_end + gap + words[-4:])[-4:]
        for match in _INLINE.finditer(text, max(len(text) - _MAX_INLINE, 0)):
            mark = match[0]
            before = text[match.start() - 1] if match.start() else self._previous
            if self._inline:
                apostrophe = (
                    mark == "'"
                    and before.isalpha()
                    and text[match.end() : match.end() + 1].isalpha()
                )
                self._inline = "" if mark == self._inline and not apostrophe else self._inline
            elif mark == "'":
                self._inline = mark if before in "=([{" else ""  # a string, as a log prints it
            elif mark[0] == "`" or mark in _QUOTES:
                self._inline = _QUOTES.get(mark, mark)
            elif mark == '"':
                self._inline = "" if before.isdigit() else mark  # 5" is inches
        self._previous = text[-1]

    def _read_lines(self, lines: str) -> None:
        if not any(sign in lines for sign in ("```", "~~~", "<pre", "<code", "<!--", "</", "-->")):
            return
        for match in _FENCE_LINE.finditer(lines):
            fence, info = match["fence"], (match["info"] or "").strip()
            if not self._fence:
                if match["html"]:
                    self._open(_html_end(match["html"]), 0)
                elif fence and self._opens(match, lines):
                    self._open(fence, len(match["indent"].expandtabs(4)))
                elif match["late"] and not self._closes_span(lines, match.start()):
                    self._open(match["late"], 0)
            elif fence and not self._in_code and self._opens(match, lines):
                self._open(fence, 0)  # the HTML may never close, and a fence counts even so
            elif match["html_end"]:
                self._fence = "" if match["html_end"].startswith(self._fence) else self._fence
            elif match["late"] and not match["label"] and lines[match.start() - 1] != " ":
                glued = self._closes(match["late"]) and not self._closes_span(lines, match.start())
                self._fence = "" if glued and self._fence_depth == 1 else self._fence
            elif fence and self._closes(fence) and len(match["indent"]) < self._fence_indent + 4:
                # Models nest fences of one length, so one with a label opens and does not close.
                self._fence_depth += 1 if info else -1
                self._fence = self._fence if self._fence_depth else ""

    def _opens(self, fence: re.Match[str], lines: str) -> bool:
        info, start = fence["info"].strip(), fence.start()
        if fence["fence"][0] == "`":
            return "`" not in info
        if info:
            return info[0].isalpha() and "~" not in info and "^" not in info
        above = lines[lines.rfind("\n", 0, start - 1) + 1 : start] if start else self._above
        underlines = above.strip() and not above.rstrip().endswith((*_SENTENCE_ENDS, ":", "："))
        return not underlines and not fence["indent"].startswith("    ")

    @staticmethod
    def _closes_span(lines: str, position: int) -> bool:
        return lines.count("```", lines.rfind("\n", 0, position) + 1, position) % 2 == 1

    def _open(self, fence: str, indent: int) -> None:
        self._fence, self._fence_indent, self._fence_depth = fence, indent, 1

    def _closes(self, line: str) -> bool:
        return bool(self._fence) and line.startswith(self._fence) and not line.strip(line[0])


def _html_end(opener: str) -> str:
    return "-->" if opener == "<!--" else "</" + opener[1:]
