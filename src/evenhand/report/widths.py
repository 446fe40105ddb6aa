"""Fitting text to a width, where a character may take two cells or none."""

from rich.cells import cell_len, chop_cells


def width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def wrapped(text: str, room: int, *, split_words: bool = True) -> list[str]:
    if width(text) <= room:
        return [text]
    lines = [""]
    for word in text.split():
        for piece in chop_cells(word, room) if split_words and width(word) > room else [word]:
            if lines[-1] and width(lines[-1]) + 1 + width(piece) > room:
                lines.append(piece)
            else:
                lines[-1] = f"{lines[-1]} {piece}".lstrip()
    return lines
