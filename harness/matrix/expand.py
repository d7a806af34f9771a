"""Expand the blocks of a matrix file into cells."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.compat.cpus import levels_named
from harness.compat.gpus import identify, model_name, naming_hint
from harness.compat.versions import branch
from harness.errors import InputError
from harness.matrix.axes import AxisReader, Filter, axis_of
from harness.matrix.baselines import with_baseline
from harness.matrix.blocks import BLOCK_KEYS, BlockReader, Product, Typed, typed_axes
from harness.matrix.cell import Cell, Hunt, KnownFailure, Model
from harness.matrix.making import Build, CellMaker, forced
from harness.matrix.models import DEFAULT_MODELS, default_models, hunt_model
from harness.matrix.plan import ListedGpu, Plan
from harness.matrix.schema import Axes, Block, Expectation, MatrixFile
from harness.matrix.settings import PlacedSettings
from harness.recipes.backend_axes import doubt_about_cpu, ignored_axes
from harness.recipes.catalog import Catalog, Recipe
from harness.recipes.image import DockerfileImage, RecipeImage
from harness.recipes.steps import ImagePlanner
from harness.recipes.templates import PLACEHOLDER, fill
from harness.support.document import Document, Location, load_document
from harness.support.secrets import without_secrets
from harness.support.validation import validate

MAX_CELLS = 100_000
_EXPECT_KEYS = ("class", "reason", "gpu", "driver", "on_cpu", "finding")


def load_matrix(path: str | os.PathLike[str] = "matrix.yaml", prune: bool = True) -> Plan:
    """Read a matrix file, or the `matrix.yaml` in a folder, and return its cells.

    It opens no connection, and starts only git, to list a `source`. With `prune=False`, cells that
    the rules say cannot be built are kept. A fault in the file raises `InputError`, with its line.
    """
    file = Path(path, "matrix.yaml") if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise InputError(
            f"{file}: no such file. Name the matrix with -f, or run `gguf-matrix init`."
        )
    return expand_document(load_document(file), prune)


def expand_document(document: Document, prune: bool = True) -> Plan:
    return _Expansion(document, validate(document, MatrixFile), prune).plan()


@dataclass
class _Rule:
    location: Location
    filter: Filter
    known_failures: tuple[KnownFailure, ...] = ()
    used: bool = False

    def matches(self, axes: Mapping[str, str | None]) -> bool:
        matched = self.filter.matches(axes)
        self.used |= matched
        return matched


class _Expansion:
    def __init__(self, document: Document, file: MatrixFile, prune: bool) -> None:
        self.document, self.file, self.prune = document, file, prune
        self.folder = document.path.parent.absolute()
        self.models = {name: Model(name, spec, self.folder) for name, spec in file.models.items()}
        names = tuple(self.models or DEFAULT_MODELS)
        reader = AxisReader(Catalog([self.folder]), names, self.folder)
        self.blocks = BlockReader(document, reader, self.warn)
        self.maker = CellMaker(ImagePlanner(self.folder, document.path))
        self.cells: dict[str, Cell] = {}
        self.rules: list[_Rule] = []
        self.warnings: list[str] = []
        self.faults: dict[str, str] = {}
        self.combinations = 0
        self.baselines: dict[Location, tuple[str, list[str]]] = {}  # a selector, and cells' ids

    def plan(self) -> Plan:
        blocks = [(("matrix", i), block) for i, block in enumerate(self.file.matrix)]
        blocks += [(("include", i), block) for i, block in enumerate(self.file.include)]
        recipes = {
            self.blocks.with_own_axes(recipe, typed)[0]: None
            for location, block in blocks
            for at, typed in self.parts(location, block)
            for recipe in self.blocks.engines(typed, at)
        }
        self.blocks = self.blocks.knowing(tuple(recipes))
        for recipe in recipes:
            for name in (name for name in recipe.spec.options if name.lower() in BLOCK_KEYS):
                place = recipe.document().place(("options", name))
                self.warnings.append(
                    f"{place}: no matrix can set '{name}', which is a block's key. Rename it."
                )
        for name, model in self.models.items():
            if model.spec.reference and "reference" not in model.spec.model_fields_set:
                problem = f"no canary is {model.spec.quant}, so '{name}' is a reference model."
                self.warn(("models", name), f"{problem} Write 'reference' in place of 'canary'.")
        excluded = self.read_rules(("exclude",), self.file.exclude)
        expected = self.read_rules(("expect",), self.file.expect)
        for location, block in blocks:
            self.add_block(location, block, excluded if location[0] == "matrix" else [], expected)
        for rule in self.rules:
            if not rule.used:
                self.warn(rule.location, f"this '{rule.location[-2]}' entry matches no cell.")
        self.add_baselines()
        return Plan(
            self.document.path,
            cells=tuple(cell for cell in self.cells.values() if not cell.obstacle),
            pruned=tuple(cell for cell in self.cells.values() if cell.obstacle),
            gpus=tuple(self.listed_gpus()),
            warnings=tuple(dict.fromkeys(self.warnings)),
            title=self.file.title,
            faults=self.faults,
            slurm=tuple(self.file.slurm.items()),
        )

    def add_baselines(self) -> None:
        plan = Plan(self.document.path, tuple(c for c in self.cells.values() if not c.obstacle))
        for location, (selector, ids) in self.baselines.items():
            if not ids:
                self.warn(location, "'baseline' is ignored: this block serves no real model.")
            for cell in (self.cells[each] for each in ids if not self.cells[each].obstacle):
                with self.document.at(*location):
                    self.cells[cell.id] = with_baseline(cell, selector, plan)

    def warn(self, location: Location, message: str) -> None:
        self.warnings.append(f"{self.document.place(location)}: {without_secrets(message)}")

    def listed_gpus(self) -> Iterator[ListedGpu]:
        for index, entry in enumerate(self.file.gpus):
            card = identify(entry.name)
            if card.capability is None and not card.amd:
                self.warn(("gpus", index), f"unknown GPU '{entry.name}'. {naming_hint(entry.name)}")
            slurm = None if entry.slurm is None else tuple(entry.slurm.items())
            yield ListedGpu(card, entry.driver, tuple(entry.runner), slurm)

    def parts(self, location: Location, block: Block) -> Iterator[tuple[Location, Typed]]:
        """Yield the block's own axes, and then each of its includes laid over them."""
        own = typed_axes(block, location)
        if self.file.checks:
            own.setdefault("checks", (self.file.checks, ("checks",)))
        yield location, own
        for index, entry in enumerate(block.include):
            at = (*location, "include", index)
            yield at, own | typed_axes(entry, at)

    def read_rules(self, location: Location, entries: Sequence[Axes]) -> list[_Rule]:
        rules = []
        for index, entry in enumerate(entries):
            at = (*location, index)
            known: tuple[KnownFailure, ...] = ()
            if isinstance(entry, Expectation):
                entry = self.with_own_option_kept(entry)
                known = _known_failures(entry)
            if not entry.axes and not known:
                raise self.document.error(at, "this would exclude every cell. Name an axis.")
            rules.append(
                _Rule(at, self.blocks.filter(entry, at, _EXPECT_KEYS if known else ()), known)
            )
        self.rules += rules
        return rules

    def with_own_option_kept(self, entry: Expectation) -> Expectation:
        """Where a recipe has an option called `finding`, that key selects cells by it."""
        is_option = any(axis_of(recipe, "finding") for recipe in self.blocks.reader.recipes)
        if not (entry.finding and is_option):
            return entry
        kept = entry.model_copy(update={"finding": []})
        assert kept.model_extra is not None
        kept.model_extra["finding"] = entry.finding
        return kept

    def add_block(
        self, location: Location, block: Block, excluded: list[_Rule], expected: list[_Rule]
    ) -> None:
        excluded = [*self.read_rules((*location, "exclude"), block.exclude), *excluded]
        expected = [*self.read_rules((*location, "expect"), block.expect), *expected]
        for at, typed in self.parts(location, block):
            rules = excluded if at == location else []
            for product in self.blocks.products(typed, at):
                for build, model, hunt in self.combine(at, product, typed):
                    axes = {**build.variant.typed_axes, "model": model.name if model else None}
                    if not [rule for rule in rules if rule.matches(axes)]:
                        known = [k for r in expected if r.matches(axes) for k in r.known_failures]
                        with self.document.at(*at):
                            cell = self.maker.cell(build, model, block.timeout or self.file.timeout)
                        cell = self.with_settings(cell, product.settings, hunt)
                        with self.document.at(*at):
                            self.add_cell(block, cell, tuple(known))

    def models_for(self, recipe: Recipe, names: list[str | None]) -> Sequence[Model | None]:
        if not recipe.spec.models.taken:
            return [None]
        offered = self.models or default_models(recipe, self.folder)
        return [offered[name] for name in names if name] or list(offered.values())

    def combine(
        self, location: Location, product: Product, typed: Typed
    ) -> Iterator[tuple[Build, Model | None, Hunt | None]]:
        recipe, values = product.recipe, dict(product.values)
        models = self.models_for(recipe, values.pop("model", []))
        self.count(location, math.prod(map(len, values.values())) * len(models))
        variants = []
        for combination in itertools.product(*values.values()):
            with self.document.at(*location):
                build = self.maker.build(recipe, dict(zip(values, combination, strict=True)))
            variants.append(build.variant)
            yield from ((build, model, None) for model in models)
            if cases := product.settings.values.hunt:
                if not (recipe.spec.models.taken and any(run.server for run in recipe.spec.run)):
                    problem = f"only a server can be hunted, and {recipe.name} starts none."
                    raise self.document.error(product.settings.places["hunt"], problem)
                model = hunt_model(recipe, self.folder, Hunt(cases))
                if model.name in self.models:
                    problem = f"the hunt's cell is named {model.name}, as is a model. Rename that."
                    raise self.document.error(product.settings.places["hunt"], problem)
                yield build, model, Hunt(cases)
            self.warn_about(build, typed)
        for axis, why in ignored_axes(recipe, values, variants):
            self.warn(typed[axis][1], why)

    def warn_about(self, build: Build, typed: Typed) -> None:
        variant, image = build.variant, build.image
        if variant.args and not variant.args[0].startswith("-"):
            fix = 'Each entry of the list is a cell: write one as "-fa on".'
            self.warn(typed["args"][1], f"args '{variant.args[0]}' starts with no flag. {fix}")
        for name, value in (*(variant.env or ()), *(variant.build_args or ())):
            if meant := re.fullmatch(r"\$\{?([A-Z_][A-Z\d_]*)}?", value):
                key = "env" if (name, value) in (variant.env or ()) else "build_args"
                fix = f"For the variable's value, write '${{env:{meant[1]}}}'."
                self.warn(typed[key][1], f"{name} gets the text '{value}' itself. {fix}")
        if meant := PLACEHOLDER.search(" ".join(variant.command or ())):
            fix = f"In a matrix, write '{{{{ {meant[1]} }}}}'."
            self.warn(typed["command"][1], f"the engine gets the text '{meant[0]}' itself. {fix}")
        if why := doubt_about_cpu(variant, image, typed.keys()):
            self.warn(typed["image" if variant.image else "dockerfile"][1], why)
        if isinstance(image, DockerfileImage) and image.fault:
            place = self.document.place(typed["dockerfile"][1])
            self.faults[variant.id] = f"{place}: {image.fault}"
        if isinstance(image, RecipeImage) and image.own_wheel and not image.own_wheel.file_name:
            self.warn(typed["wheel"][1], f"no wheel matches '{variant.wheel}' yet.")

    def count(self, location: Location, more: int) -> None:
        self.combinations += more
        if self.combinations > MAX_CELLS:
            problem = (
                f"the matrix has {self.combinations:,} cells, over the limit of {MAX_CELLS:,}."
            )
            raise self.document.error(location, f"{problem} Split it into several files.")

    def with_settings(self, cell: Cell, placed: PlacedSettings, hunt: Hunt | None) -> Cell:
        if not placed.places:
            return cell
        settings = placed.values

        def filled(key: str, template: str | None) -> str | None:
            if not template:
                return None
            with self.document.at(*placed.places[key]):
                return fill(template, cell.variant.template_values, "").strip()

        floors = settings.min_speed.model_dump(exclude_none=True) if settings.min_speed else {}
        if floors and not (cell.variant.unavailable or cell.launch.server):
            problem = f"'min_speed' is ignored: {cell.variant.recipe.name} is no server here."
            self.warn(placed.places["min_speed"], problem)
            floors = {}
        if settings.baseline:
            _, ids = self.baselines.setdefault(placed.places["baseline"], (settings.baseline, []))
            if cell.model and cell.model.kind == "real" and cell.launch.server:
                ids.append(cell.id)
        return replace(
            cell,
            title=filled("title", settings.title),
            install=filled("install", settings.install),
            experiment=settings.experiment,
            min_speed=() if hunt else tuple(floors.items()),
            hunt=hunt,
        )

    def add_cell(self, block: Block, cell: Cell, known: tuple[KnownFailure, ...]) -> None:
        cell = forced(cell) if block.force or not self.prune else cell
        if earlier := self.cells.get(cell.id):
            if earlier.variant is not cell.variant:
                raise InputError(f"two cells would share the id {cell.id}. Rename a model.")
            cell, known = cell if earlier.obstacle else earlier, (*earlier.known_failures, *known)
        self.cells[cell.id] = replace(cell, known_failures=known) if known else cell


def _known_failures(entry: Expectation) -> tuple[KnownFailure, ...]:
    gpus, branches = tuple(map(model_name, entry.gpu)), tuple(map(branch, entry.driver))
    levels = tuple(level for name in entry.on_cpu for level in levels_named(name))
    known = KnownFailure(entry.failure_class, entry.reason, gpus, branches, levels)
    return tuple(replace(known, finding=text) for text in entry.finding) or (known,)
