import io

import pytest
from django.core.management import call_command


def run(*arguments):
    call_command(*map(str, arguments), stdout=(printed := io.StringIO()))
    return printed.getvalue()


@pytest.fixture
def apply(platform, tmp_path):
    """Runs `toolhub apply` on this text, and answers what it prints."""

    def apply(content, *options):
        path = tmp_path / "toolhub.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return run("apply", path, *options)

    return apply


@pytest.fixture
def export(platform):
    return lambda *options: run("export", *options)
