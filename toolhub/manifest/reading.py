"""Reads a manifest file."""

from pathlib import Path
from typing import Any

import yaml

from toolhub.services.errors import Invalid
from toolhub.services.inputs.fields import Pattern, RootName, Slug
from toolhub.services.inputs.parsing import Input, parse
from toolhub.services.inputs.roots import RootSettings
from toolhub.services.inputs.tenants import TenantSettings


class TenantEntry(TenantSettings):
    tools: list[Pattern] = []
    roots: dict[RootName, RootSettings] = {}


class Manifest(Input):
    sources: dict[str, dict[str, Any]] = {}
    tenants: dict[Slug, TenantEntry] = {}


def read_manifest(path: Path) -> Manifest:
    try:
        return parse(Manifest, yaml.safe_load(path.read_bytes()) or {})
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Invalid(f"{path}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise Invalid(f"{path} is not UTF-8 text.") from None
