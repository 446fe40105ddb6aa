"""The flags of every command that reads a table. Use as `reading: Reading = AS_FOUND`."""

from typing import Annotated

from cyclopts import Parameter

from evenhand.tables.options import ReadOptions

Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading the table")]

AS_FOUND = ReadOptions()
