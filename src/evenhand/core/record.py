"""The base of everything that a report stores."""

import numbers
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _keep_whole(number: object) -> object:
    # numpy's integers would otherwise be stored as floats.
    return int(number) if isinstance(number, numbers.Integral) else number


Number = Annotated[int | float, BeforeValidator(_keep_whole)]


class Record(BaseModel):
    """Frozen plain data that survives JSON. NaN is refused: an undefined value is `None`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
