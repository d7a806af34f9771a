"""The command, variables, folders and devices with which a cell's engine is started."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.backends import backend_of, hiding_variables
from harness.backends.protocol import Access, Backend
from harness.machine.gpus import Gpu
from harness.matrix.cell import Cell
from harness.matrix.launch_values import ModelPlace, launch_values
from harness.models.store import ModelFiles, with_checkpoint
from harness.recipes.image import RecipeImage
from harness.recipes.launch_schema import Server
from harness.recipes.request_fields import with_thread_limit
from harness.recipes.templates import Values, fill, fill_words
from harness.runtimes.protocol import Places, Runtime, StartRequest
from harness.runtimes.unmanaged import CommandRuntime, ServerRuntime
from harness.support.secrets import resolved

# torch asks for a user name, which an arbitrary uid does not have.
_FOR_OUR_IMAGES = {"PYTHONDONTWRITEBYTECODE": "1", "USER": "engine", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class CellStart:
    runtime: Runtime
    cell: Cell
    model: ModelFiles | None
    gpus: tuple[Gpu, ...] = ()
    hide_gpu: bool = False
    cores: int | None = None  # its share of the CPU, where that is less than the whole

    @property
    def backend(self) -> Backend:
        return backend_of(self.cell.variant)

    @property
    def access(self) -> Access:
        return self.backend.access(self.gpus, self.cell.variant, self.runtime)

    def request(self) -> StartRequest:
        launch, variant, access = self.cell.launch, self.cell.variant, self.access
        mounts: dict[str, Path | tuple[Path, ...]] = dict(self.cell.folders)
        if self.model:
            mounts["model"] = self.model.shards
            twinned = launch.checkpoint and self.cell.model and self.cell.model.spec.constructed
            config = (with_checkpoint(self.model) if twinned else self.model).config
            mounts |= {"config": config} if config else {}
        whole = variant.command and not variant.command[0].startswith("-")
        request = StartRequest(
            command=self._command,
            env=self._environment,
            mounts=mounts,
            serves=launch.server is not None,
            port=variant.port,
            gpus=access.nvidia,
            hide_gpu=self.hide_gpu or access.hides_cuda,
            device_nodes=access.nodes,
            hidden_folders=tuple(launch.hide_folders),
            numbered_gpus=launch.numbered_gpus,
            shm_size=variant.shm_size,
            bypass_entrypoint=bool(whole) or variant.entrypoint is not None,
        )
        # A user's own command has their home, and the driver's cache in it.
        if self.gpus and launch.server and not isinstance(self.runtime, CommandRuntime):
            return self.backend.with_code_cache(request, self.runtime.name, self.cell.image.name)
        return request

    def _command(self, places: Places) -> list[str]:
        command = [resolved(word) for word in self.command_as_written(places)]
        if self.cell.own_program and self.runtime.name == "host":
            command[0] = str(self.cell.own_program)  # the engine starts in a folder of its own
        return command

    def command_as_written(self, places: Places) -> list[str]:
        """The command line, in which each `${env:NAME}` still stands."""
        variant, values = self.cell.variant, self.values(places)
        program = self.cell.launch.server or self.cell.launch.probe
        assert program is not None
        usual = fill_words(program.command, values)
        # `python -m package` is one program.
        split = 3 if usual[1:2] == ("-m",) and usual[0].startswith("python") else 1
        start, rest = fill_words(variant.entrypoint or (), values), usual[split:]
        if variant.command:
            rest = fill_words(variant.command, values)
        if not start and (not variant.command or variant.command[0].startswith("-")):
            start = usual[:split]
        elif (
            len(start) == 1
            and split == 3
            and not variant.command
            and Path(start[0]).name.startswith("python")
        ):
            rest = usual[1:]
        return [*start, *rest, *(variant.args or ()), *self._embedding_args]

    @property
    def _embedding_args(self) -> list[str]:
        embeddings, named = self.cell.variant.recipe.spec.embeddings, self.cell.model
        is_asked_for_them = self.model and self.model.embeds and named and named.spec.is_reference
        return embeddings.args if embeddings and is_asked_for_them else []

    def _environment(self, places: Places) -> dict[str, str]:
        env = {name: resolved(text) for name, text in self.environment_as_written(places).items()}
        return env | hiding_variables(self.backend if self.gpus and not self.hide_gpu else None)

    def environment_as_written(self, places: Places) -> dict[str, str]:
        values = self.values(places)
        filled = {name: fill(value, values) for name, value in self.cell.launch.env.items()}
        return {
            "PYTHONUNBUFFERED": "1",
            **(_FOR_OUR_IMAGES if isinstance(self.cell.image, RecipeImage) else {}),
            **self._thread_variables(),
            **(self.cell.variant.recipe.spec.hunt_env if self.cell.variant.workload else {}),
            **{name: text for name, text in filled.items() if text},
            **dict(self.cell.variant.env or ()),
            **self.access.env,
        }

    def _thread_variables(self) -> dict[str, str]:
        names = self.cell.variant.recipe.spec.thread_limit.env if self.cores else []
        if self.cores and self.cell.variant.on_software:
            names = [*names, "LP_NUM_THREADS"]
        if isinstance(self.runtime, CommandRuntime):  # which passes on the user's own variables
            names = [name for name in names if name not in os.environ]
        return dict.fromkeys(names, str(self.cores))

    @property
    def server(self) -> Server | None:
        """The cell's server, with its threads limited in the requests that set it up."""
        launch, variant = self.cell.launch, self.cell.variant
        # A server that we did not start has cores of its own.
        if self.cores and not isinstance(self.runtime, ServerRuntime):
            launch = with_thread_limit(launch, variant.recipe.spec, variant.options, self.cores)
        return launch.server

    def values(self, places: Places) -> Values:
        model, mounts = self.model, places.mounts
        place = None
        if model:
            file, config = model.shards[0].name, mounts.get("config", "")
            place = ModelPlace(mounts["model"], file, model.sha256, config, model.chat_template)
        return launch_values(self.cell, mounts, places.host, places.port, place, self.cores)
