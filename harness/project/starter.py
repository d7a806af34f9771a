"""The files that `init` writes."""

from pathlib import Path

from harness.errors import InputError
from harness.files import write_atomically
from harness.matrix.json_schema import schema_text


def write_starter(folder: Path) -> list[Path]:
    matrix, schema = folder / "matrix.yaml", folder / "matrix.schema.json"
    if matrix.exists():
        raise InputError(
            f"{matrix} exists, and was left as it is. Move it, or name another folder."
        )
    write_atomically(matrix, Path(__file__).with_name("starter.yaml").read_bytes())
    write_atomically(schema, schema_text())
    return [matrix, schema]
