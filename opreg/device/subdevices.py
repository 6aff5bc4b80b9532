"""Sub-devices: groups of cores that a card can keep busy separately. One queue runs them all here."""

import attrs


@attrs.frozen
class SubDeviceId:
    value: int
