"""How to read a table that does not explain itself."""

from typing import Literal

from pydantic import Field, field_validator

from evenhand.core.options import Options

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(Options):
    columns: tuple[str, ...] = ()
    """Names for a file with no header row, in order and separated by commas."""
    separator: str | None = None
    """The character between fields, or `tab` or `space`. By default, taken from the header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default, taken from the numbers where they leave no doubt."""
    sheet: str | None = None
    """The workbook's sheet. By default, the one that has the named columns."""
    skip_rows: int = Field(default=0, ge=0)
    """Lines to skip at the top of the file."""
    missing: tuple[str, ...] = ()
    """A value that means "missing" in every column, such as `?`. Can be repeated."""

    @field_validator("columns", mode="before")
    @classmethod
    def _split_names(cls, names: object) -> object:
        if isinstance(names, list | tuple) and len(names) == 1:
            names = names[0]
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_many(cls, markers: object) -> object:
        many = markers if isinstance(markers, list | tuple) else [markers]
        return [str(marker).strip() for marker in many]

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError("give one character, or `tab` or `space`")
        return separator

    def flags(self) -> list[str]:
        """These options as command-line arguments."""
        single = {
            "--columns": ",".join(self.columns),
            "--separator": {"\t": "tab", " ": "space"}.get(self.separator or "", self.separator),
            "--decimal": self.decimal,
            "--sheet": self.sheet,
            "--skip-rows": self.skip_rows,
        }
        pairs = [(flag, str(value)) for flag, value in single.items() if value]
        pairs += [("--missing", marker) for marker in self.missing]
        return [word for flag, value in pairs for word in flag_words(flag, value)]


def flag_words(flag: str, value: str) -> list[str]:
    """A flag and its value, joined where the value would itself look like a flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]
