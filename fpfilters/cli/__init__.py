"""The `fpfilters` command."""

import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Annotated, Any

import typer

from fpfilters.batch import plugins
from fpfilters.batch.errors import Failure, format_error
from fpfilters.cli import assess, demo, enhance, evaluate, extract, fit
from fpfilters.cli.console import print_failure

_COMMANDS: dict[str, Callable[..., Any]] = {
    "enhance": enhance.run_enhance,
    "extract": extract.run_extract,
    "assess": assess.run_assess,
    "fit": fit.run_fit,
    "evaluate": evaluate.run_evaluate,
    "demo": demo.run_demo,
}
_EXIT_FATAL_ERROR = 2


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit with status 0 (success), 1 (some files failed) or 2 (usage or fatal error)."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_parse_global_options)
    for name, command in _COMMANDS.items():
        app.command(name)(command)
    if not _COMMANDS.keys() & arguments[:1]:  # Importing a plug-in can take seconds, so built-in commands skip it.
        for name in plugins.list_plugins(plugins.COMMAND_GROUP):
            _register_plugin_command(app, name)
    try:
        app(arguments, prog_name="fpfilters")
    except (ValueError, OSError, ImportError) as error:
        print_failure(Failure(format_error(error), type(error)))
        sys.exit(_EXIT_FATAL_ERROR)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print("fpfilters", metadata.version("fpfilters"))
        raise typer.Exit


def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Enhance fingerprints, extract their minutiae, assess their quality, and measure how well they match."""


def _register_plugin_command(app: typer.Typer, name: str) -> None:
    """Register a plug-in command. If it cannot be imported, it is still listed, and running it reports why."""
    try:
        app.command(name)(plugins.load_plugin(plugins.COMMAND_GROUP, name))
    except ImportError as error:

        def raise_import_error() -> None:
            plugins.load_plugin(plugins.COMMAND_GROUP, name)

        accept_any_arguments = {"allow_extra_args": True, "ignore_unknown_options": True}
        app.command(name, help=str(error), context_settings=accept_any_arguments)(raise_import_error)
