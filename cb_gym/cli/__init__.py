"""The `cb-gym` command: each file with a `command` is one, and only parses and prints."""

import pkgutil
import sys
import warnings
from importlib import import_module

import typer

from ..core.errors import CBGymError, InputError
from .output import note, show_warning, survive_any_encoding

app = typer.Typer(
    help="Compare contextual bandit agents and RL baselines on Gymnasium bandits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f".{_module.name}", __name__), "command", None):
        app.command(_module.name.removesuffix("_"))(_command)


def main(arguments: list[str] | None = None) -> None:
    """Exit with 2 for bad input, and with 1 for a run that failed."""
    survive_any_encoding()
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="cb-gym")
        except CBGymError as error:
            note(f"Error: {error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
