"""The `toolhub` command."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "toolhub_site.settings"
    import django
    from django.core.management import execute_from_command_line

    from toolhub import __version__
    from toolhub.management.overview import overview

    arguments = sys.argv[1:]
    if arguments in (["--version"], ["version"]):
        print(__version__)
        return
    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"Error: {error}")
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(overview())
    else:
        execute_from_command_line(["toolhub", *arguments])
