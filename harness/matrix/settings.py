"""A block's keys that tell no cells apart: how a build is published, and what it is held to."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from harness.recipes.catalog import Recipe
from harness.support.document import Document, Location, plain_key
from harness.support.validation import Line, Section, validate_part

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class MinSpeed(Section):
    prompt: Rate | None = Field(None, description="Prompt tokens a second.")
    generation: Rate | None = Field(None, description="Generated tokens a second.")


class Settings(Section):
    title: Line | None = Field(None, description="This build's name in tables; a template.")
    install: str | None = Field(
        None, description="The command that the site gives for this build; a template."
    )
    experiment: bool = Field(
        False, description="Not for users: folded away, never recommended, and in no badge."
    )
    min_speed: MinSpeed | None = Field(None, description="A slower cell fails as `slow`.")
    hunt: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(
        None, description="Also hunt each build, with so many cases from a fixed seed."
    )
    baseline: Line | None = Field(
        None, description="Selects a cell, such as version=7700, that real models must match."
    )


SETTING_KEYS = tuple(Settings.model_fields)


@dataclass(frozen=True)
class PlacedSettings:
    values: Settings
    places: dict[str, Location]


def read_settings(
    document: Document, recipe: Recipe, typed: dict[str, tuple[Any, Location]]
) -> PlacedSettings:
    """A recipe's own option of the same name stays that option."""
    options = {plain_key(name) for name in recipe.spec.options}
    given = {key: typed[key] for key in SETTING_KEYS if key in typed and key not in options}
    read = {
        key: getattr(validate_part(document, Settings, {key: value}, at[:-1]), key)
        for key, (value, at) in given.items()
    }
    return PlacedSettings(
        Settings.model_construct(**read), {key: at for key, (_, at) in given.items()}
    )
