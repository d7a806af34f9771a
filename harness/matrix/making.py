"""The one way to make a cell: for a matrix, a repro, a bisection or `check`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

from harness.errors import InputError
from harness.matrix.cell import Cell, Model, Obstacle, Script
from harness.matrix.launch_values import check_templates
from harness.matrix.pruning import model_obstacle, variant_notes, variant_obstacle
from harness.recipes.catalog import Recipe
from harness.recipes.image import Image
from harness.recipes.resolve import resolve_variant
from harness.recipes.steps import ImagePlanner
from harness.recipes.variant import OWN_VERSION, Variant
from harness.recipes.workload import Workload, context_needed
from harness.reference.families import FAMILIES, MOST_BLOCKS
from harness.support.naming import digest
from harness.vocabulary import BLOCKS_PER_GPU


@dataclass(frozen=True)
class Build:
    variant: Variant
    image: Image
    notes: tuple[str, ...]
    obstacle: Obstacle | None


@dataclass
class CellMaker:
    images: ImagePlanner = field(default_factory=ImagePlanner)
    _builds: dict[str, Build] = field(default_factory=dict)
    _first_as_typed: dict[str, object] = field(default_factory=dict)  # axes, by `typed_id`
    _checked: set[object] = field(default_factory=set)

    def remember(self, cell: Cell) -> None:
        self._builds[cell.variant.id] = Build(cell.variant, cell.image, cell.notes, cell.obstacle)

    def build(self, recipe: Recipe, given: Mapping[str, Any]) -> Build:
        variant = self._with_own_id(resolve_variant(recipe, given))
        known = self._builds.get(variant.id)
        if known is None:
            image = self.images.image(variant)
            known = Build(variant, image, variant_notes(variant), variant_obstacle(variant))
            self._builds[variant.id] = known
        for axis in ("source", "wheel", "dockerfile", "context"):
            if getattr(known.variant, axis) != getattr(variant, axis):
                raise InputError(f"two {axis} values share the id {variant.id}. Rename one.")
        return known

    def _with_own_id(self, variant: Variant) -> Variant:
        """Ids have no letter case, mask secrets and leave some axes out. Of the variants that
        would share one, the first keeps it, and the others get a mark."""
        if (
            self._first_as_typed.setdefault(variant.typed_id, variant.built_axes)
            != variant.built_axes
        ):
            variant = replace(variant, former_mark=digest(variant.built_axes, length=6))
        shown = variant.axes | {"version": variant.version}
        # Variants that differ only in a secret are counted, because a hash could give it away.
        marks = chain([digest(shown, length=6)], (digest(shown, n, length=6) for n in count(2)))
        while self._is_taken(variant):
            variant = replace(variant, mark=next(marks))
        return variant

    def _is_taken(self, variant: Variant) -> bool:
        known = self._builds.get(variant.id)
        return known is not None and known.variant.built_axes != variant.built_axes

    def cell(
        self, build: Build, model: Model | None, timeout: float = 300, script: Script | None = None
    ) -> Cell:
        variant = build.variant
        if variant.workload and model:
            model = _with_room_for(variant.workload, model)
        if variant.has_several_gpus and model:
            model = deep_enough_for(variant.gpu_count or 1, model)
        obstacle = build.obstacle or model_obstacle(variant.recipe, model)
        cell = Cell(variant, build.image, model, (), timeout, build.notes, obstacle, script=script)
        if path := variant.own_program_path:
            cell = replace(cell, own_program=(self.images.folder / path.expanduser()).absolute())
        # Which names a template meets depends on these alone, unless it tests a version.
        kind = variant.recipe, variant.method_name, variant.backend_name, variant.version, not model
        key = *kind, tuple(variant.options.values()), variant.command, variant.entrypoint
        if not variant.unavailable and (script or key not in self._checked):
            check_templates(cell)
            self._checked.add(key)
        return cell


def _with_room_for(workload: Workload, model: Model) -> Model:
    if not model.spec.is_reference:
        raise InputError(f"'workload' needs a reference model or a twin, and {model.name} is none.")
    needed, spec = context_needed(workload), model.spec
    if needed <= (spec.context or spec.default_context):
        return model
    if spec.context:
        problem = f"the workload needs a context of {needed}, and {model.name} has {spec.context}."
        raise InputError(f"{problem} Raise its 'context', or leave that out.")
    return replace(model, spec=spec.model_copy(update={"context": needed + -needed % 256}))


def deep_enough_for(gpus: int, model: Model) -> Model:
    """Give a constructed model blocks for every GPU, unless the matrix has set its depth."""
    spec = model.spec
    if not spec.constructed or "blocks" in spec.shape:
        return model
    blocks = min(BLOCKS_PER_GPU * gpus, MOST_BLOCKS)
    if spec.reference and FAMILIES[spec.reference].shape["blocks"] >= blocks:
        return model
    return replace(model, spec=spec.model_copy(update={"shape": {**spec.shape, "blocks": blocks}}))


def forced(cell: Cell) -> Cell:
    """Return the cell as one that runs, although it would be pruned."""
    if cell.obstacle is None or cell.variant.unavailable:
        return cell
    notes = (*cell.notes, f"Forced, although: {cell.obstacle.reason}")
    return replace(cell, notes=notes, obstacle=None, forced=True)


def given_axes(variant: Variant) -> dict[str, Any]:
    """Return axes that make the variant again. Defaults are left out, to follow the rest."""
    names = [*variant.named, *variant.settings, "version", "cuda", "torch", "arch_list", "source"]
    given = {axis: variant.value(axis) for axis in names}
    return given | ({"version": None} if variant.version == OWN_VERSION else {})
