"""The text of `toolhub --help`."""

from django.core.management import get_commands, load_command_class


def overview() -> str:
    names = sorted(name for name, app in get_commands().items() if app == "toolhub")
    lines = [
        f"  {name:<10}{load_command_class('toolhub', name).help.partition('. ')[0].rstrip('.')}." for name in names
    ]
    return "\n".join(["Usage: toolhub COMMAND [--help]", "", *lines, "", "Django's own commands work too."])
