"""The commands, and the one place where errors become messages and exit codes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import click

from harness import __version__
from harness.cli.output import note
from harness.cli.process import INTERRUPTED, run_and_exit, was_interrupted
from harness.errors import HarnessError, InputError, did_you_mean
from harness.support.secrets import without_secrets

# Each is defined by the module of the same name.
_COMMANDS = (
    "init", "doctor", "check", "plan", "render", "build", "run", "logs", "history", "shell",
    "hunt", "repro", "report", "merge", "diff", "bundle", "run-bundle", "predict", "advise",
    "inspect", "triage", "compare", "bisect", "wait", "schema", "clean",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name not in _COMMANDS:
            raise InputError(f"unknown command '{name}'. {did_you_mean(name, _COMMANDS)}")
        name = name.replace("-", "_")
        command: click.Command = getattr(import_module(f"harness.cli.{name}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gguf-matrix")
def cli() -> None:
    """Build GGUF inference engines across CUDA, torch and arch lists, and see what really runs.

    A cell is one build of an engine with one model. matrix.yaml lists the cells.
    """


def _mend_for(error: click.NoSuchOption) -> str:
    command = error.ctx.info_name if error.ctx else None
    if command in ("check", "hunt", "shell") and not error.possibilities:
        return "If it is the engine's, put `--` before the engine's command. See --help."
    if command == "run" and error.option_name in ("--junit", "--html", "--summary"):
        return f"Run `gguf-matrix report {error.option_name}` afterwards."
    return "See --help."


def run_command(arguments: Sequence[str]) -> int:
    try:
        return int(cli.main(arguments, prog_name="gguf-matrix", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return InputError.exit_code
    except click.NoSuchOption as error:
        message, code = f"{error.format_message()} {_mend_for(error)}", InputError.exit_code
    except click.ClickException as error:
        message, code = f"{error.format_message()} See --help.", InputError.exit_code
    except HarnessError as error:
        message, code = str(error), error.exit_code
    except (click.Abort, KeyboardInterrupt):
        message, code = "interrupted. Finished results are stored; a rerun carries on.", INTERRUPTED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        misnamed = isinstance(error, NotADirectoryError | IsADirectoryError | FileExistsError)
        message = (
            f"{place}{error.strerror or error}. Check the path, its permissions and free space."
        )
        code = InputError.exit_code if misnamed else HarnessError.exit_code
    except Exception:
        if not was_interrupted():  # a library may wrap an interrupt that came during its import
            raise
        message, code = "interrupted.", INTERRUPTED
    message = without_secrets(message)
    note(f"error: {message}")
    if "--json" in arguments:
        with suppress(OSError):  # stdout itself may be what failed
            click.echo(json.dumps({"error": message}))
    return code


def main() -> None:
    """The script that release 0.1.0 installed calls this. Today's calls `entry.main`."""
    run_and_exit(run_command)
