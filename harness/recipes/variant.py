"""A variant is a cell without its model: one value for every axis that its engine takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.compat.archlist import ArchList
from harness.compat.backends import CUDA, SOFTWARE, USUAL_PLATFORM, platform_slug, title_of
from harness.compat.versions import wheel_tag
from harness.errors import InputError
from harness.recipes.axes import AXES, Pairs, Words
from harness.recipes.catalog import Recipe
from harness.recipes.launch_schema import Launch
from harness.recipes.masking import FREE_AXES, masked_settings
from harness.recipes.own_program import may_load_other_code, replaces_program
from harness.recipes.placement import Placement
from harness.recipes.request_fields import with_fields
from harness.recipes.schema import BuildMethod, Release
from harness.recipes.source import Source
from harness.recipes.workload import Workload
from harness.releases import FIRST_AXES
from harness.support.naming import digest, unique_slug
from harness.support.secrets import Replacer, remember
from harness.vocabulary import CPU

OWN_VERSION = "own"
_IN_RESULTS = ("torch", "arch_list", "python", "gcc", "toolkit", "cpu_isa", "base", "source")
_SPELT = ("torch", "arch_list")
_MAX_ID = 170  # with a model and a device, it must fit in a file's name


@dataclass(frozen=True, eq=False)
class Variant:
    recipe: Recipe
    method_name: str
    version: str
    cuda: str  # `cpu` for every back end but CUDA
    cuda_patch: str = ""  # such as ".1"
    arch_list: ArchList | None = None
    arch_word: str | None = None  # such as `all`, where that stands for the list
    torch: str | None = None
    torch_cuda: str | None = None  # the wheel, where it is not the one that follows from `cuda`
    python: str | None = None
    gcc: str | None = None
    toolkit: str | None = None
    cpu_isa: str | None = None
    base: str | None = None
    source: Source | None = None
    # These four are None where they have their usual value, or `cuda` implies it.
    backend: str | None = None
    platform: str | None = None
    device: str | None = None
    vulkan_path: str | None = None
    args: Words | None = None
    env: Pairs | None = None
    cmake_args: Words | None = None
    cxx11_abi: str | None = None
    gpu_count: int | None = None
    wheel: str | None = None
    image: str | None = None
    dockerfile: str | None = None
    target: str | None = None
    context: str | None = None
    build_args: Pairs | None = None
    entrypoint: Words | None = None
    command: Words | None = None
    port: int | None = None
    shm_size: str | None = None
    checks: Words | None = None
    workload: Workload | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    # The axes that differ from their defaults; ids and tables name only these.
    named: tuple[str, ...] = ()
    mark: str = ""  # tells it from an earlier variant that would have the same id
    former_mark: str = ""  # the same, for `former_id`
    earlier: "Variant | None" = None  # as release 0.1.0 read the same axes, if that differs
    notes: tuple[str, ...] = ()  # what was filled in that the user may not expect
    # Why no build of the recipe takes this combination.
    unavailable: str | None = None

    @property
    def method(self) -> BuildMethod:
        return self.recipe.spec.builds[self.method_name]

    @property
    def backend_name(self) -> str:
        return self.backend or (CUDA if self.uses_cuda else CPU)

    @property
    def uses_cuda(self) -> bool:
        return self.cuda != CPU

    @property
    def uses_gpu(self) -> bool:
        return self.backend_name != CPU

    @property
    def uses_card(self) -> bool:
        return self.uses_gpu and not self.on_software

    @property
    def on_software(self) -> bool:
        return self.device == SOFTWARE

    @property
    def backend_title(self) -> str:
        """Such as `CUDA 12.8`, `Vulkan` or `CPU`."""
        title = title_of(self.backend_name)
        return f"{title} {self.cuda}{self.cuda_patch}" if self.uses_cuda else title

    @property
    def placement(self) -> Placement:
        return self.recipe.spec.placement.on(self.backend_name)

    @property
    def has_several_gpus(self) -> bool:
        return self.uses_gpu and (self.gpu_count or 1) > 1

    @property
    def is_users_image(self) -> bool:
        return bool(self.image or self.dockerfile)

    @cached_property
    def runs_own_program(self) -> bool:
        """The recipe's build is then only the surroundings of a program of the user's."""
        return not self.is_users_image and replaces_program(*self._starts())

    @property
    def own_program_path(self) -> Path | None:
        """The user's program, where the block names it by a path with nothing to fill in."""
        if not self.runs_own_program:
            return None
        typed, _ = self._starts()
        return Path(typed[0]) if "/" in typed[0] and "{" not in typed[0] else None

    @property
    def is_identifiable(self) -> bool:
        """Whether all the code that it runs is in its image. If not, no result is reused."""
        return self.is_users_image or not may_load_other_code(*self._starts(), self.env or ())

    def _starts(self) -> tuple[Words, list[str]]:
        """The command line that the block starts, if it names a program; and the recipe's."""
        typed = (*(self.entrypoint or ()), *(self.command or ()))
        if not typed or typed[0].startswith("-"):
            return (), []
        launches = (each for each in self.recipe.spec.run if self.meets(each.when))
        program = next((launch.server or launch.probe for launch in launches), None)
        return typed, program.command if program else []

    @property
    def shown_version(self) -> str:
        return OWN_VERSION if self.runs_own_program else self.version

    @cached_property
    def release(self) -> Release | None:
        """The recipe's pin for this version, if it has one. Own code takes the default's."""
        offered = [] if self.is_users_image else releases_for(self.method, self.cuda)
        exact = next((release for release in offered if release.version == self.version), None)
        return exact or (offered[0] if (self.source or self.wheel) and offered else None)

    def value(self, axis: str) -> Any:
        if axis in self.options:
            return self.options[axis]
        if axis == "torch" and self.torch_cuda:
            return f"{self.torch}+{wheel_tag(self.torch_cuda)}"
        if axis == "arch_list" and self.arch_word:
            return self.arch_word
        if axis == "cuda":
            return None if self.backend else self.cuda + self.cuda_patch
        return getattr(self, axis)

    @property
    def free_values(self) -> dict[str, Any]:
        """As typed, the axes that may hold any text, and so a secret or a reference."""
        return {axis: getattr(self, axis) for axis in FREE_AXES if getattr(self, axis)}

    def with_secrets_replaced(self, put: Replacer) -> "Variant":
        values, options = masked_settings(self.free_values, self.options, put)
        if (values, options) == (self.free_values, self.options):
            return self
        earlier = self.earlier and self.earlier.with_secrets_replaced(put)
        return replace(self, options=options, earlier=earlier, **values)

    @cached_property
    def _masked(self) -> "Variant":
        """`id`, `axes` and `settings` are published, so they are made from this."""
        return self.with_secrets_replaced(remember)

    @property
    def settings(self) -> dict[str, str]:
        return self._masked.typed_settings

    @cached_property
    def typed_settings(self) -> dict[str, str]:
        """As text, the axes that are set among those that format version 1 did not have."""
        later = ((name, getattr(self, name)) for name in AXES if name not in FIRST_AXES)
        return {name: AXES[name].text(value) for name, value in later if value is not None}

    @cached_property
    def axes(self) -> dict[str, str | None]:
        return self._masked.built_axes | {"version": self.shown_version}

    @property
    def typed_axes(self) -> dict[str, str | None]:
        """For comparing with what the user typed elsewhere. Secrets are not masked."""
        return self.built_axes | {"version": self.shown_version}

    @cached_property
    def built_axes(self) -> dict[str, str | None]:
        built = (
            (name, self.value(name) if name in _SPELT else getattr(self, name))
            for name in _IN_RESULTS
        )
        return {
            "engine": self.recipe.name,
            "version": self.version,
            "cuda": self.value("cuda"),
            **{name: AXES[name].text(value) if value else None for name, value in built},
            **self.options,
            **self.typed_settings,
        }

    @cached_property
    def template_values(self) -> dict[str, object]:
        archs = self.arch_list
        spellings = {
            "torch_arch_list": archs.for_torch() if archs else "",
            "cmake_arch_list": archs.for_cmake() if archs else "",
            "nvcc_arch_list": archs.for_nvcc() if archs else "",
        }
        unset: dict[str, object] = {name: "" for name in AXES if name not in FIRST_AXES}
        values = {**unset, "gpu_count": int(self.uses_gpu), **spellings, **self.matched_axes}
        if self.is_users_image:
            return values
        # A recipe's templates name packages, which go by the minor version.
        return values | {"cuda": None if self.backend else self.cuda, "torch": self.torch}

    @property
    def matched_axes(self) -> dict[str, str | None]:
        return with_implied_axes(self.built_axes)

    @property
    def extras(self) -> list[tuple[str, str]]:
        """What a table says of it besides its version, CUDA, torch and arch list."""
        shown = [(name, str(self.axes[name])) for name in self.named if name != "source"]
        said = (*self.named, "backend", "platform")
        others = [item for item in self.settings.items() if item[0] not in said]
        return shown + others if self.mark else shown

    @cached_property
    def id(self) -> str:
        start = self._masked._id(self.named, self.shown_version)
        return start + (f"-{self.mark}" if self.mark else "")

    @property
    def typed_id(self) -> str:
        """Its id as release 0.2.0 made it, before any mark. It may hold a part of a secret."""
        return self._id(self.named, self.version)

    @cached_property
    def former_id(self) -> str:
        """The id that it had in an earlier release, or under an option's former default."""
        if self.former_mark:
            return f"{self.typed_id}-{self.former_mark}"
        # With a setting, it was not in 0.1.0; with a secret in that, 0.2.0 gave it another id.
        if self.earlier and self.settings == self.typed_settings:
            return self.earlier.former_id
        declared = self.recipe.spec.options
        former = {n for n, value in self.options.items() if value == declared[n].former_default}
        return self._id(tuple(name for name in self.named if name not in former), self.version)

    def _id(self, named: tuple[str, ...], version: str) -> str:
        slugs = ((self.recipe.axes[name].slug, self.value(name)) for name in named)
        text = "-".join(
            [
                *self.name_parts(self.torch, version),
                *(s(v) for s, v in slugs if s and v is not None),
            ]
        )
        return (
            text
            if len(text) <= _MAX_ID or not self.typed_settings
            else f"{text[: _MAX_ID - 7]}-{digest(text, length=6)}"
        )

    def name_parts(self, torch: str | None, version: str | None = None) -> list[str]:
        parts = [self.recipe.name, unique_slug(version or self.version)]
        parts.append(f"cu{self.cuda}{self.cuda_patch}" if self.uses_cuda else self.backend_name)
        parts += [platform_slug(self.platform)] if self.platform else []
        wheel = f"_{wheel_tag(self.torch_cuda)}" if self.torch_cuda else ""
        parts += [f"torch{torch}{wheel}"] if torch else []
        return parts + ([self.arch_list.slug] if self.arch_list else [])

    def meets(self, when: Mapping[str, list[str]]) -> bool:
        own = {**self.matched_axes, "cuda": self.template_values["cuda"], "build": self.method_name}
        return all((own.get(axis) or "none") in values for axis, values in when.items())

    @cached_property
    def launch(self) -> Launch:
        for launch in self.recipe.spec.run:
            if self.meets(launch.when):
                return self._spread(with_fields(launch, self.recipe.spec.options, self.options))
        raise InputError(f"no 'run' entry in the recipe of {self.recipe.name} fits {self.id}.")

    def _spread(self, launch: Launch) -> Launch:
        if not self.has_several_gpus:
            return launch
        return launch.model_copy(update={"env": self.recipe.spec.placement.spread_env | launch.env})


def with_implied_axes(axes: Mapping[str, str | None]) -> dict[str, str | None]:
    """Add what ids and results leave unsaid. A recipe's option of the same name stays as it is."""
    backend = CPU if axes.get("cuda") == CPU else CUDA
    device = "gpu" if axes.get("backend", backend) != CPU else None
    return {"backend": backend, "platform": USUAL_PLATFORM, "device": device, **axes}


def releases_for(method: BuildMethod, cuda: str) -> list[Release]:
    return [release for release in method.releases if release.cuda in (None, cuda)]
