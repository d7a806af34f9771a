"""Thin wrappers around the command line. `nox -l` lists them."""

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"


def _harness(session: nox.Session, *arguments: str) -> None:
    session.install("--quiet", "--editable", ".")
    session.run("gguf-matrix", *arguments, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code and strict mypy on the source."""
    session.install("--quiet", "--editable", ".[lint]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    session.install("--quiet", "--editable", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session
def matrix(session: nox.Session) -> None:
    """Build and run the matrix; selectors and options go after `--`."""
    _harness(session, "run")


@nox.session
def report(session: nox.Session) -> None:
    """Rewrite the tables from the stored results."""
    _harness(session, "report")
