"""Turn a program's output into the text that a terminal would be left showing."""

import codecs
import re

_HEIGHT = 100  # How many rows a program can go back up to redraw.
_WIDTH = 65_536  # A row that grows past this is let go, so that memory stays bounded.
_MAX_COLUMN = 500  # How far right a program can send the cursor.

_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@HIL-~]"  # Colours and modes.
    r"|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x1b[ -/]*[0-Z\\^-~]"
    r"|[\x01-\x07\x0e-\x1a\x7f]"
)
_MOVE = re.compile(r"([\r\x08]|\x1b\[[0-?]*[A-K])")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/]?)\Z")
_CONTROLS = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F])


class Terminal:
    """Holds the last rows, which a program may still redraw, and lets go of those above."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._rows = [""]
        self._row = self._column = 0
        self._final: list[str] = []
        self._rows_gone = 0
        self._is_mid_row = False  # The start of the first row has been let go.

    @property
    def lines(self) -> int:
        """How many lines there have been, an unfinished one included."""
        is_last_begun = bool(self._rows[-1]) or (self._is_mid_row and len(self._rows) == 1)
        return self._rows_gone + len(self._rows) - 1 + is_last_begun

    def write(self, data: bytes) -> str:
        """Take the next bytes, which may end anywhere. Return the text that is now final."""
        text = self._decoder.decode(data)
        if self._unfinished or len(data.translate(None, _CONTROLS)) < len(data):
            self._interpret(self._unfinished + text)
        else:
            self._print(text)
        final, self._final = self._final, []
        return "".join(final)

    def close(self) -> str:
        """Return the rest of the text."""
        self._print(self._decoder.decode(b"", final=True))
        return "".join(self._final) + "\n".join(self._rows)

    def _interpret(self, text: str) -> None:
        unfinished = _UNFINISHED.search(text)
        self._unfinished = unfinished[0] if unfinished else ""
        text = _INVISIBLE.sub("", text.removesuffix(self._unfinished))
        # Dropping a NUL would join the names that `find -print0` lists.
        text = text.replace("\0", "␀").replace("\r\n", "\n")
        for position, piece in enumerate(_MOVE.split(text)):
            if position % 2:
                self._move(piece)
            elif piece:
                self._print(piece.replace("\x1b", ""))

    def _print(self, text: str) -> None:
        line, newline, text = text.partition("\n")
        self._overwrite(line)
        while newline and self._row < len(self._rows) - 1:
            self._row, self._column = self._row + 1, 0
            line, newline, text = text.partition("\n")
            self._overwrite(line)
        if newline:
            # What is about to scroll away stays in one piece, which is much faster.
            self._rows += text.rsplit("\n", _HEIGHT)
            self._row, self._column = len(self._rows) - 1, len(self._rows[-1])
        if len(self._rows) > _HEIGHT:
            self._scroll(len(self._rows) - _HEIGHT)
        if len(self._rows[self._row]) > _WIDTH:
            self._scroll(self._row)
            self._final.append(self._rows[0])
            self._rows[0], self._column, self._is_mid_row = "", 0, True

    def _overwrite(self, text: str) -> None:
        if text:
            row, end = self._rows[self._row], self._column + len(text)
            self._rows[self._row] = row[: self._column].ljust(self._column) + text + row[end:]
            self._column = end

    def _move(self, code: str) -> None:
        action, digits = code[-1], code[2:-1]
        number = int(digits[:4]) if digits.isdigit() else 0
        steps = max(number, 1)
        if action in "\rEF":
            self._column = 0
        if action in "AF":
            self._row = max(self._row - steps, 0)
        elif action in "BE":
            self._row = min(self._row + steps, len(self._rows) - 1)
        elif action == "C":
            self._column = max(self._column, min(self._column + steps, _MAX_COLUMN))
        elif action in "D\b":
            self._column = max(self._column - steps, 0)
        elif action == "G":
            self._column = min(steps - 1, _MAX_COLUMN)
        elif action == "K":
            self._erase(number)
        elif action == "J" and number == 0:  # Clearing the whole screen erases nothing here.
            self._erase(0)
            del self._rows[self._row + 1 :]

    def _erase(self, mode: int) -> None:
        row = self._rows[self._row]
        if mode == 0:
            self._rows[self._row] = row[: self._column]
        elif mode == 1:
            self._rows[self._row] = " " * self._column + row[self._column :]
        else:
            self._rows[self._row] = ""

    def _scroll(self, count: int) -> None:
        if count:
            text = "\n".join(self._rows[:count]) + "\n"
            del self._rows[:count]
            self._final.append(text)
            self._rows_gone += text.count("\n")
            self._row, self._is_mid_row = self._row - count, False
