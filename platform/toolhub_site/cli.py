"""The `toolhub` command."""

import os
import sys

from toolhub import __version__

#: These run without Django's set-up, which makes a home folder and loads modules that only POSIX has.
#: `restore` sets Django up itself, once it has checked the archive.
_NEED_NO_INSTALLATION = ("stdio", "tools", "call", "chat", "restore")


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "toolhub_site.settings"
    arguments = sys.argv[1:]
    if arguments in (["--version"], ["version"]):
        print(__version__)
    elif arguments and arguments[0] in _NEED_NO_INSTALLATION:
        from django.core.management import load_command_class

        load_command_class("toolhub", arguments[0]).run_from_argv(["toolhub", *arguments])
    else:
        _run_in_installation(arguments)


def _run_in_installation(arguments: list[str]) -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    from toolhub.management.overview import overview

    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(overview())
    else:
        execute_from_command_line(["toolhub", *arguments])
