"""What a bundle says about itself. Paths in it are relative to the unpacked bundle."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from harness.matrix.cell import Cell
from harness.models.store import ModelFiles

MANIFEST = "bundle.json"


class CarriedImage(BaseModel):
    env: Path  # conda packages, without what the machine has
    site: Path | None = None  # Python packages, for the machine's Python
    app: Path | None = None
    source: Path | None = None
    provenance: dict[str, str] = {}


class Manifest(BaseModel):
    format: Literal["gguf-matrix/bundle"] = "gguf-matrix/bundle"
    version: Literal[1] = 1
    matrix_name: str
    cells: list[Cell]
    images: dict[str, CarriedImage]
    models: dict[str, ModelFiles]
