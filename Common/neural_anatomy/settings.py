"""Settings declare their default, range and help once, for flags, sliders and saved scenes."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from neural_anatomy.errors import InputError

DEVICES = ("auto", "cpu", "cuda")


def setting(
    default: Any,
    description: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: tuple[Any, ...] | None = None,
) -> Any:
    """Declare one field of a settings dataclass.

    Args:
        default: The default value, whose type is the setting's.
        description: The flag's help and the control's tooltip, with any unit.
        limits: The least and the greatest value allowed, for a number.
        choices: The only values allowed.
    """
    metadata = {"description": description, "limits": limits, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """Base of each stage's frozen settings. Values out of range are refused on construction."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value = declared.name, getattr(self, declared.name)
            limits, choices = declared.metadata["limits"], declared.metadata["choices"]
            if choices and value not in choices:
                listed = ", ".join(map(str, choices))
                raise InputError(f"{name} must be one of {listed}, not {value!r}.")
            whole = isinstance(declared.default, int)
            if limits and not (
                isinstance(value, Integral if whole else Real) and limits[0] <= value <= limits[1]
            ):
                kind = "a whole number" if whole else "a number"
                raise InputError(
                    f"{name} must be {kind} from {limits[0]:g} to {limits[1]:g}, not {value!r}."
                )


SomeSettings = TypeVar("SomeSettings", bound=Settings)
