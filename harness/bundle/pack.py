"""Pack cells, with their builds or sources, their models and the harness, into one file."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from harness.bundle.manifest import MANIFEST, CarriedImage, CarriedRepro, Manifest, model_key
from harness.bundle.wheels import vendor_engine_packages, vendor_harness
from harness.bundle.writing import write_bundle
from harness.compat.versions import numbers, parse_python
from harness.errors import HarnessError, InputError
from harness.machine.ownership import scratch_folder
from harness.matrix.cell import Cell, Model
from harness.models.store import ModelFiles
from harness.recipes.axes import portable_path
from harness.recipes.conda_specs import package_name, without
from harness.recipes.dockerfile import without_build_secrets
from harness.recipes.image import ANY_PYTHON, RecipeImage
from harness.recipes.source import Source
from harness.repro.catalog import Repro
from harness.repro.planning import ReproPlan
from harness.run.session import Session
from harness.runtimes.fetching import fetched
from harness.runtimes.host import CUDA_PACKAGE, PYTHON_PACKAGE, HostRuntime
from harness.runtimes.steps import conda_prefix
from harness.support.naming import digest
from harness.support.retry import with_retries
from harness.support.secrets import StandIns, masked_text

Form = Literal["auto", "built", "sources"]
_JUNK = shutil.ignore_patterns("__pycache__", ".complete")


@dataclass(frozen=True)
class PackOptions:
    python: str
    form: Form = "auto"
    with_cuda_libraries: bool = False
    part_bytes: int | None = None


def steps_of(cell: Cell) -> RecipeImage:
    if not isinstance(cell.image, RecipeImage) or cell.image.base:
        what = "a base image" if cell.variant.base else "an image or a Dockerfile"
        raise InputError(
            f"{cell.id} names {what}, which needs Docker; a bundle has none. Leave it out."
        )
    return cell.image


def python_for(cells: Sequence[Cell], typed: str | None) -> str:
    """Return the far machine's Python: as given, or else the cells', or else this one's."""
    wanted = {
        cell.id: python
        for cell in cells
        if (python := steps_of(cell).python) not in (None, ANY_PYTHON)
    }
    own = ".".join(map(str, sys.version_info[:2]))
    chosen = parse_python(typed or next(iter(wanted.values()), None) or own)
    if numbers(chosen) < (3, 11):
        raise InputError(f"the harness needs Python 3.11 or newer on that machine, not {chosen}.")
    for name, python in wanted.items():
        if python != chosen:
            fix = f"Pass that as --python, or set the cell's python to {chosen}."
            raise InputError(f"{name} needs Python {python} on that machine. {fix}")
    return chosen


def pack(
    session: Session, repros: Sequence[tuple[Repro, ReproPlan]], options: PackOptions, output: Path
) -> Manifest:
    with scratch_folder() as stage:
        packer = _Packer(session, options, stage, session.store.log_path("bundle"))
        manifest = packer.stage_all(session.pinned(session.plan.cells), repros)
        with session.observer.doing("compressing the bundle"):
            write_bundle(stage, options.python, output, options.part_bytes)
    return manifest


@dataclass
class _Packer:
    session: Session
    options: PackOptions
    stage: Path
    log: Path
    folders: dict[Path, Path] = field(default_factory=dict)
    stand_ins: StandIns = field(default_factory=StandIns)

    def stage_all(self, own: Sequence[Cell], repros: Sequence[tuple[Repro, ReproPlan]]) -> Manifest:
        cells = [*own, *(cell for _, plan in repros for cell in plan.cells)]
        cells += [self.baseline_of(cell) for cell in own if cell.baseline]
        say = self.session.observer.say
        references = any(cell.model and cell.model.spec.is_reference for cell in cells)
        with self.session.observer.doing(
            f"collecting the harness for Python {self.options.python}"
        ):
            with_retries(
                partial(
                    vendor_harness, self.options.python, references, self.stage / "lib", self.log
                ),
                say,
            )
        one_of_each = {cell.image.name: cell for cell in cells}
        models = {
            model_key(_portable_model(c.model)): c.model
            for c in cells
            if c.model and not c.model.spec.reference
        }
        files = {key: self.model(key, model) for key, model in models.items()}
        needs_oracle = not all(each.own_pass for each in files.values())
        manifest = Manifest(
            matrix_name=self.session.plan.path.name,
            images={name: self.image(cell, cells) for name, cell in one_of_each.items()},
            models=files,
            oracle=self.oracle() if needs_oracle else None,
            cells=[self.portable(cell) for cell in own],
            repros=[
                CarriedRepro(
                    id=repro.id,
                    folder=self.folder(repro.folder),
                    plan=plan.with_cells(self.portable),
                )
                for repro, plan in repros
            ],
        )
        self.name_variables([*manifest.cells, *(c for r in manifest.repros for c in r.plan.cells)])
        (self.stage / MANIFEST).write_text(manifest.model_dump_json(by_alias=True), "utf-8")
        return manifest

    def baseline_of(self, cell: Cell) -> Cell:
        assert cell.baseline is not None
        return self.session.pinned([cell.baseline.cell])[0]

    def name_variables(self, carried: Sequence[Cell]) -> None:
        words = dict.fromkeys(word for cell in carried for word in cell.texts_with_references)
        if words:
            self.session.observer.say(
                "A bundle holds no secret. Where it runs, set the variables that these name: "
                f"{', '.join(words)}."
            )

    def folder(self, folder: Path) -> Path:
        """Carry a folder once, and return its place in the bundle."""
        if folder not in self.folders:
            self.folders[folder] = Path("folders", str(len(self.folders)))
            shutil.copytree(folder, self.stage / self.folders[folder], ignore=_JUNK)
        return self.folders[folder]

    def portable(self, cell: Cell) -> Cell:
        """Return the cell without any path of this machine, or any secret."""
        variant, model = cell.variant.with_secrets_replaced(self.stand_ins), cell.model
        image = without_build_secrets(steps_of(cell))
        source = variant.source and Source(Path(variant.source.location).name, variant.source.ref)
        recipe = replace(variant.recipe, folder=self.folder(variant.recipe.folder))
        image = replace(image, folder=recipe.folder, fixed_name=image.name)
        if (wheel := image.own_wheel) and wheel.path:
            place = Path("wheels", str(wheel.sha256)[:12], wheel.file_name)
            (self.stage / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(wheel.path, self.stage / place)
            image = replace(image, own_wheel=replace(wheel, origin=wheel.file_name, path=place))
        if image.checkout and source:
            image = replace(image, checkout=replace(image.checkout, origin=source, folder=None))
        script = cell.script and replace(cell.script, folder=self.folder(cell.script.folder))
        variant = replace(
            variant,
            recipe=recipe,
            source=source,
            wheel=variant.wheel and portable_path(variant.wheel),
        )
        return replace(
            cell,
            title=cell.title and masked_text(cell.title),
            install=cell.install and masked_text(cell.install),
            variant=variant,
            image=image,
            model=model and _portable_model(model),
            script=script,
            own_program=None,
            baseline=cell.baseline
            and replace(cell.baseline, cell=self.portable(self.baseline_of(cell))),
        )

    def model(self, key: str, model: Model) -> ModelFiles:
        files = self.session.obtain_model(model)
        folder = Path("models", key)
        (self.stage / folder / "config").mkdir(parents=True)
        for shard in files.shards:
            shutil.copyfile(shard, self.stage / folder / shard.name)
        described = (
            [*files.config.glob("*.json"), *files.config.glob("*.py")] if files.config else []
        )
        for small in described:
            shutil.copyfile(small, self.stage / folder / "config" / small.name)
        shards = tuple(folder / shard.name for shard in files.shards)
        return replace(files, shards=shards, config=files.config and folder / "config")

    def oracle(self) -> Path:
        from harness.checks.engine_oracle import oracle_image

        return self.env(oracle_image(), as_sources=False) / "bin" / "llama-server"

    def image(self, cell: Cell, cells: Sequence[Cell]) -> CarriedImage:
        image, folder = steps_of(cell), Path("images", cell.image.name)
        as_sources = image.script is not None and self.as_sources(image)
        if as_sources and without_build_secrets(image) is not image:
            raise InputError(f"{cell.id} needs a secret to be built. Bundle it with --as built.")
        carried = CarriedImage(env=self.env(image, as_sources), site=self.site(image))
        if as_sources:
            return carried.model_copy(update={"source": self.sources(image)})
        if image.script is None:
            return carried
        runtime = self.session.runtime_for(cells, to_run=False)
        if failure := self.session.prepare(cell).failure:
            raise HarnessError(f"{image.name} did not build: {failure.evidence}")
        with scratch_folder() as scratch:
            app = runtime.export(image, "app", scratch)
            shutil.copytree(app, self.stage / folder / "app", symlinks=True, ignore=_JUNK)
        return carried.model_copy(
            update={"app": folder / "app", "provenance": {"built in": runtime.name}}
        )

    def sources(self, image: RecipeImage) -> Path:
        folder = Path("sources", digest(image.downloads, image.checkout, image.omit))
        if not (self.stage / folder).exists():
            (self.stage / folder).mkdir(parents=True)
            with scratch_folder() as scratch:
                fetch = partial(
                    HostRuntime().sources, HostRuntime().steps_of(fetched(image)), scratch, self.log
                )
                for tree in with_retries(fetch, self.session.observer.say).iterdir():
                    shutil.copytree(
                        tree, self.stage / folder / tree.name, symlinks=True, ignore=_JUNK
                    )
        return folder

    def as_sources(self, image: RecipeImage) -> bool:
        if self.options.form != "auto":
            return self.options.form == "sources"
        return self.session.runtime_for([], to_run=False).digest(image) is None

    def site(self, image: RecipeImage) -> Path | None:
        if image.python is None:
            return None
        folder = Path("sites", digest(image.engine_steps(beside_torch=False)))
        if not (self.stage / folder).exists():
            vendor_engine_packages(image, self.options.python, self.stage / folder, self.log)
        return folder

    def env(self, image: RecipeImage, as_sources: bool) -> Path:
        """Carry the conda packages that the machine cannot be expected to have."""
        specs = without(image.packages, PYTHON_PACKAGE)
        keep_all = self.options.with_cuda_libraries
        # The CUDA runtime is small, and belongs to the toolkit under test.
        kept = ("cuda-version", "cuda-cudart") if not as_sources else ()
        if not keep_all:
            specs = tuple(
                spec
                for spec in specs
                if not CUDA_PACKAGE.match(name := package_name(spec)) or name.startswith(kept)
            )
        folder = Path("envs", digest(specs))
        if not (self.stage / folder).exists():
            (self.stage / folder).mkdir(parents=True)
            if specs:
                prefix = with_retries(
                    partial(conda_prefix, specs, self.log), self.session.observer.say
                )
                for record in prefix.glob("conda-meta/*.json"):
                    if (
                        keep_all
                        or not CUDA_PACKAGE.match(record.name)
                        or record.name.startswith(kept)
                    ):
                        _copy_package(record, self.stage / folder)
        return folder


def _portable_model(model: Model) -> Model:
    return Model(model.name, model.spec.portable, Path())


def _copy_package(record: Path, destination: Path) -> None:
    prefix = record.parent.parent
    for name in json.loads(record.read_bytes())["files"]:
        if not name.startswith(("include/", "share/man/", "share/info/", "share/doc/")):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).unlink(missing_ok=True)
            shutil.copy2(prefix / name, destination / name, follow_symlinks=False)
    # Only the record's name is read there; its content holds this machine's paths.
    (destination / "conda-meta").mkdir(exist_ok=True)
    (destination / "conda-meta" / record.name).touch()
