"""Fill in the {{ }} templates of a recipe."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from jinja2 import Template

Values = Mapping[str, object]
# How a command line names these, where `{{ }}` would be awkward to type.
PLACEHOLDER = re.compile(r"(?<!\{)\{(model|model_folder|config|host|port|context|slots)}(?!})")


@cache
def _compiled(text: str) -> "Template":
    from jinja2 import Environment, StrictUndefined

    environment = Environment(undefined=StrictUndefined)
    environment.globals.clear()
    environment.filters["quote"] = lambda value: shlex.quote(str(value))
    return environment.from_string(text)


def fill(text: str, values: Values, where: str | None = None) -> str:
    if "{{" not in text and "{%" not in text:
        return text
    from jinja2 import TemplateError

    try:
        return _compiled(text).render(values)
    except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
        if where is None:
            where = f" in the recipe of {values['engine']}" if "engine" in values else ""
        unknown = re.fullmatch(r"'(\w+)' is undefined", str(error))
        hint = f" {did_you_mean(unknown[1], values)}" if unknown else ""
        raise InputError(f"bad template{where}, '{text}': {error}.{hint}") from None


def fill_words(words: Iterable[str], values: Values) -> tuple[str, ...]:
    """Each entry stays one word whatever its value holds; one that comes out empty is dropped."""
    return tuple(filled for word in words if (filled := fill(word, values)))


def fill_json(data: Any, values: Values) -> Any:
    """Fill a request body. YAML is read as text, so `7` and `true` get their types back here."""
    if isinstance(data, dict):
        return {key: fill_json(value, values) for key, value in data.items()}
    if isinstance(data, list):
        return [fill_json(item, values) for item in data]
    if not isinstance(data, str):
        return data
    text = fill(data, values)
    try:
        scalar = json.loads(text)
    except ValueError:
        return text
    if scalar is None and text != data:
        return None
    return scalar if isinstance(scalar, int | float) else text
