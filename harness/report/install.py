"""The command that gives a reader of the table one of its builds."""

import re
import shlex
from pathlib import PurePosixPath

from harness.matrix.cell import Cell
from harness.recipes.conda_specs import portable_spec
from harness.recipes.dockerfile import describe_build
from harness.recipes.image import DockerfileImage, ExistingImage, RecipeImage
from harness.recipes.templates import fill
from harness.recipes.wheel import Wheel
from harness.support.secrets import masked_text


def install_command(cell: Cell) -> str:
    """With no shorter way to the same build, the harness itself makes it.

    Only its block can say where the user's own program comes from. If that does not, this is empty.
    """
    if cell.variant.runs_own_program:
        return masked_text(cell.install or "")
    return masked_text(cell.install or _derived(cell) or f"gguf-matrix build {cell.id}")


def needs_compiling(cell: Cell) -> bool:
    image = cell.image
    if isinstance(image, RecipeImage):
        return cell.variant.method.compiles and not cell.install
    return isinstance(image, DockerfileImage) and not cell.install


def _derived(cell: Cell) -> str | None:
    image, variant = cell.image, cell.variant
    if isinstance(image, ExistingImage):
        return None if image.sif else shlex.join(["docker", "pull", image.reference])
    if isinstance(image, DockerfileImage):
        return describe_build(image).strip()
    if image.own_wheel:
        return shlex.join(["pip", "install", _wheel_place(image.own_wheel)])
    if variant.source:  # the recipe's command would fetch a release
        return None
    if template := variant.method.install or variant.recipe.spec.install:
        return fill(template, variant.template_values).strip()
    if image.script:
        return None
    if requirements := [*(image.wheel or "").split()[:1], *image.pip]:
        return shlex.join(["pip", "install", *dict.fromkeys(requirements)])
    if image.packages:
        name = variant.recipe.name
        create = ["conda", "create", "-n", name, "-c", "conda-forge"]
        return shlex.join([*create, *map(portable_spec, image.packages)])
    return None


def _wheel_place(wheel: Wheel) -> str:
    if wheel.is_url:  # a password or a signed query is not for the public
        return re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", wheel.origin)
    return wheel.file_name or PurePosixPath(wheel.origin).name
