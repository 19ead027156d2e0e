import copy

import pytest
from pydantic import BaseModel, model_validator

from gpsim.core.config import Conflict, build


class Bounds(BaseModel):
    low: int = 0
    high: int = 9

    @model_validator(mode="after")
    def _in_order(self):
        if self.low > self.high:
            raise Conflict("low and high are out of order", setting="low")
        if self.low == self.high:
            raise ValueError("low and high leave no room")
        return self


@pytest.mark.parametrize(
    ("low", "setting", "message"),
    [
        (10, "low", "The settings low and high are out of order."),
        (9, "Bounds", "The settings low and high leave no room."),
    ],
)
def test_a_conflict_names_its_setting(low, setting, message):
    with pytest.raises(Conflict) as caught:
        build(Bounds, {"low": low}, "setting")
    for error in (caught.value, copy.copy(caught.value)):  # A worker's error travels as a copy does.
        assert (error.setting, str(error)) == (setting, message)
