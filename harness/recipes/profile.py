"""Describe a variant in the terms that the compatibility rules use."""

from functools import lru_cache

from harness.compat.archlist import ArchList
from harness.compat.profile import BuildProfile, EngineTraits
from harness.recipes.catalog import Recipe
from harness.recipes.traits import build_traits, compiling_traits
from harness.recipes.variant import Variant


@lru_cache(maxsize=256)
def traits_of(recipe: Recipe, method_name: str) -> EngineTraits:
    declared = recipe.spec.model_dump()
    return build_traits(recipe.name, declared, declared["builds"][method_name])


def engine_traits(recipe: Recipe, with_torch: bool) -> EngineTraits:
    return compiling_traits(recipe.name, recipe.spec.model_dump(), with_torch)


def profile_of(variant: Variant) -> BuildProfile:
    pinned = variant.release.arch_list if variant.release else None
    return BuildProfile(
        cuda=variant.cuda,
        arch_list=variant.arch_list or (ArchList.parse(pinned) if pinned else None),
        torch=variant.torch,
        python=variant.python,
        gcc=variant.gcc,
        base=variant.base,
        engine=traits_of(variant.recipe, variant.method_name),
    )
