"""From what a user says about a device to the device."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import get_args

from slangdiff.backends import DEFAULT, backend, driver_guards, offering
from slangdiff.errors import ArgumentError, DeviceError
from slangdiff.runtime.device import Device, Offer, Preference


@dataclass
class Settings:
    """How the functions of one module run."""

    choice: object = None  # of a device
    schedule: Preference = "auto"
    target: str = DEFAULT

    @cached_property
    def device(self) -> Device:
        return select(self.choice, self.target)

    def checked(self) -> Settings:
        """Refuses what could never work, without looking for any device."""
        row, got = backend(self.target), type(self.choice).__name__
        if row.is_handle(self.choice):
            driver_guards.claim_drivers()  # whoever made the object has started them
        elif row.handles and not isinstance(self.choice, str | Integral | None):
            raise ArgumentError(f"`device` must be an index, part of a name, or {row.handles}, but got {got}")
        elif not isinstance(self.choice, str | Integral | None):
            raise ArgumentError(f"with `{self.target}`, `device` must be an index or part of a name, but got {got}")
        known = get_args(Preference)
        if self.schedule not in known:
            raise ArgumentError(f"`schedule` must be one of {', '.join(known)}, but got {self.schedule!r}")
        if self.schedule not in ("auto", *row.schedules):
            raise ArgumentError(
                f"the schedule `{self.schedule}` is for the target `{'` or `'.join(offering(self.schedule))}`: "
                f"with `{self.target}`, use `auto` or `{'` or `'.join(row.schedules)}`"
            )
        return self


def select(choice: object, target: str = DEFAULT) -> Device:
    if choice is None:
        choice = os.environ.get("SLANGDIFF_DEVICE") or 0
    if isinstance(choice, str) and choice == "interpreter":
        from slangdiff.backends.interpreter.device import InterpreterDevice

        return InterpreterDevice()
    devices = backend(target).part("device")
    device: Device
    if not isinstance(choice, str | Integral):
        device = devices.open_handle(choice)
    elif choice and choice == backend(target).stand_in:
        device = devices.stand_in()
    else:
        device = _chosen(str(choice), devices.offers()).open()
    return device


def _chosen(choice: str, offers: list[Offer]) -> Offer:
    is_index = choice.removeprefix("-").isdecimal()
    for index, offer in enumerate(offers):
        if index == int(choice) if is_index else choice.lower() in offer.name.lower():
            return offer
    listing = "".join(f"\n  {index}: {offer.name}" for index, offer in enumerate(offers))
    raise DeviceError(f"no device matches `{choice}`. There are:{listing}\n  interpreter")
