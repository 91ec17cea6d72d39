"""The base class and the field types of the config dataclasses. Imports nothing heavy, for `--help`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from annotated_types import Ge, Lt

from rcaf_monai.errors import InputError
from rcaf_monai.files import parse_dataclass, resolve_bundle_path

NonNegativeInt = Annotated[int, Ge(0)]
PositiveInt = Annotated[int, Ge(1)]
NonNegativeFloat = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]
Names = tuple[str, ...]
"""A list, or one text with commas."""
Precision = Literal["auto", "float32"]
Pooling = Literal["nodule", "exam"]
"""`nodule` pools the frames of each nodule and takes the highest score; `exam` pools all frames."""


@dataclass(frozen=True)
class Config:
    """The validated settings of one command."""

    __pydantic_config__: ClassVar[dict[str, bool]] = {"allow_inf_nan": False, "coerce_numbers_to_str": True}

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Validate and convert settings. Paths become absolute.

        Args:
            values: settings by field name, typed or as text. Other keys are ignored.

        Raises:
            InputError: naming the first invalid setting and its value.
        """
        from pydantic import ValidationError

        normalized = {
            field.name: _normalize_value(field.name, field.type, values[field.name])
            for field in fields(cls)
            if field.name in values
        }
        try:
            return parse_dataclass(cls, normalized)
        except ValidationError as error:
            raise _convert_validation_error(error.errors()[0]) from None

    @classmethod
    def list_text_fields(cls) -> list[str]:
        """Return the fields whose command-line value is taken literally: paths and strings."""
        return [field.name for field in fields(cls) if field.type in (Path, Path | None, str, str | None)]


def _normalize_value(name: str, field_type: object, value: object) -> object:
    if isinstance(value, bool) and field_type is not bool:
        raise InputError(f"--{name} has no value.", "Put a value after it.")
    if field_type == Names and not isinstance(value, list | tuple):
        return [part.strip() for part in str(value or "").split(",") if part.strip()]
    if Path not in (field_type, *get_args(field_type)) or value is None:
        return value
    if value == "":
        raise InputError(f"--{name} is empty.", "Put a path after it.")
    if isinstance(value, list | tuple):
        return [Path(item).expanduser().resolve() for item in value]
    return resolve_bundle_path(str(value)) if name == "bundle" else Path(str(value)).expanduser().resolve()


def _convert_validation_error(details: Mapping[str, Any]) -> InputError:
    if isinstance(cause := details.get("ctx", {}).get("error"), InputError):  # raised by `__post_init__`
        return cause
    name, value = details["loc"][0], details["input"]
    if details["type"] == "missing" or value is None:
        return InputError(f"--{name} is missing.", f"Add --{name} and its value.")
    requirement = details["msg"].replace("Input should", "must").partition(", unable")[0]
    return InputError(f"--{name} {requirement}; got {value!r}.", "See `rcaf COMMAND --help`.")
