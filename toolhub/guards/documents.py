"""Reads YAML 1.2 or JSON into JSON values of bounded size, and remembers the line of each.

libyaml parses. Its Python binding resolves plain scalars by YAML 1.1, where `no` is false, `010` is
eight and a date is no longer text, so the 1.2 core schema takes the place of those rules.
"""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from toolhub.spelling import quoted

MAX_DEPTH = 100
#: How many characters and values aliases may add to those that are written out.
MAX_ALIASED = 20_000_000
_WEIGHT_OF_A_VALUE = 20
_TAG = "tag:yaml.org,2002:"
_CORE_SCHEMA = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+", "-+0123456789"),
    "float": (r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", "-+.0123456789"),
    "merge": (r"<<", "<"),
}
#: What JSON allows and libyaml does not, or reads otherwise. An escaped backslash is matched to be skipped.
_JSON_ONLY = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|\t",
)
_USUAL_FAULTS = {
    r"^```": "Remove the ``` lines around the text.",
    r"^\s*//": "Begin a comment with #, not //.",
    "\xa0": "Replace the no-break space on or before this line with a plain one.",
    r"^ *\t": "Indent with spaces, not tabs.",
    r"""[\[{,][^"'\[{,]*\$\{""": 'Between brackets, put "${NAME}" in quotes.',
}

Place = tuple[str | int, ...]


class DocumentError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    #: How each number and boolean was spelt, for a reader that wants text there.
    spellings: dict[Place, str] = field(default_factory=dict)

    def line_of(self, place: Place) -> int | None:
        """The line of this place or, where nothing is written, of the nearest place around it."""
        around = (place[:length] for length in range(len(place), 0, -1))
        return next((self.lines[each] for each in around if each in self.lines), None)


class _Loader(Composer, yaml.CBaseLoader):
    """Composes in Python, where deep nesting is an exception. In C it overflows the stack."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)


class _Dumper(yaml.CSafeDumper):
    """Quotes any text that either YAML 1.1 or 1.2 would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", text, style="|" if "\n" in text else None)


def _teach_core_schema(resolver: type[BaseResolver]) -> None:
    for name, (pattern, first) in _CORE_SCHEMA.items():
        resolver.add_implicit_resolver(_TAG + name, re.compile(rf"(?:{pattern})\Z"), list(first))


_teach_core_schema(_Loader)
_teach_core_schema(_Dumper)
_Dumper.add_representer(str, _Dumper.represent_text)


def write_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def read_document(content: bytes) -> Document:
    """Keys are always text, as they were written. A key that is given twice is an error."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise DocumentError(
            "This is not UTF-8 text. Save it as UTF-8.", content.count(b"\n", 0, error.start) + 1
        ) from None
    text = _json_as_yaml(text)
    try:
        node = yaml.compose(text, _Loader)
        return _Builder(len(text)).build(node)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise DocumentError("The text holds a control character. Remove it.", line) from None
    except UnicodeDecodeError:
        raise DocumentError("A tag has % escapes that are not UTF-8. Remove it.") from None
    except RecursionError:
        raise DocumentError(f"Values are nested more than {MAX_DEPTH} deep.") from None


def _json_as_yaml(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text

    def respell(match: re.Match[str]) -> str:
        if match[0] in ("\\\\", "\t"):
            return match[0].replace("\t", " ")
        character = json.loads(f'"{match[0]}"')
        return rf"\U{ord(character):08x}"

    return _JSON_ONLY.sub(respell, text)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    # The parser often stumbles on the line after the fault.
    written = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    message = f"{error.context}, {error.problem}" if error.context else str(error.problem)
    if likely := [advice for sign, advice in _USUAL_FAULTS.items() if re.search(sign, written, re.MULTILINE)]:
        advice = f" {likely[0]}"
    elif error.context_mark and error.context_mark.line + 1 != line:
        advice = f" That began on line {error.context_mark.line + 1}."
    else:
        advice = ""
    return DocumentError(f"This is not valid YAML or JSON: {message}.{advice}", line)


class _Builder:
    def __init__(self, written: int) -> None:
        self._document = Document()
        self._allowance = written * _WEIGHT_OF_A_VALUE + MAX_ALIASED
        self._weights: dict[yaml.Node, int] = {}

    def build(self, node: yaml.Node | None) -> Document:
        if node is not None:
            if self._weigh(node) > self._allowance:
                raise DocumentError("Aliases repeat too much. Write the values out, or repeat less.")
            self._document.value = self._value(node, ())
        return self._document

    def _weigh(self, node: yaml.Node) -> int:
        """The size with every alias written out, found without writing any out."""
        if isinstance(node, yaml.ScalarNode):
            return _WEIGHT_OF_A_VALUE + len(node.value)
        if node not in self._weights:
            self._weights[node] = 0
            inside = node.value if isinstance(node, yaml.SequenceNode) else (n for pair in node.value for n in pair)
            self._weights[node] = _WEIGHT_OF_A_VALUE + sum(map(self._weigh, inside))
        elif not self._weights[node]:
            raise DocumentError("An alias stands inside the value that it names.", _line(node))
        return self._weights[node]

    def _value(self, node: yaml.Node, place: Place) -> Any:
        if len(place) > MAX_DEPTH:
            raise DocumentError(f"Values are nested more than {MAX_DEPTH} deep.", _line(node))
        kind = node.tag.removeprefix(_TAG)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return {key: self._child(each, (*place, key), line) for key, (line, each) in _entries(node).items()}
        if isinstance(node, yaml.SequenceNode) and kind == "seq":
            return [self._child(each, (*place, index), _line(each)) for index, each in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            if kind in ("str", "merge"):
                return node.value
            if kind == "null":
                return None
            if kind in _CORE_SCHEMA and re.fullmatch(_CORE_SCHEMA[kind][0], node.value):
                self._document.spellings[place] = node.value
                return _scalar(kind, node.value)
        raise DocumentError(f"The tag {quoted(kind)} is not supported here. Remove it.", _line(node))

    def _child(self, node: yaml.Node, place: Place, line: int) -> Any:
        self._document.lines[place] = line
        return self._value(node, place)


def _entries(node: yaml.MappingNode) -> dict[str, tuple[int, yaml.Node]]:
    """Each key's line and value, with those that `<<` merges in."""
    own: dict[str, tuple[int, yaml.Node]] = {}
    merged: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise DocumentError("A key must be text. Put it in quotes.", _line(key))
        if key.tag == f"{_TAG}merge":
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(other, yaml.MappingNode):
                    raise DocumentError("Only mappings can be merged with <<.", _line(key))
                merged |= {name: entry for name, entry in _entries(other).items() if name not in merged}
        elif key.value in own:
            message = f"The key {quoted(key.value)} was already given on line {own[key.value][0]}. Keep one."
            raise DocumentError(message, _line(key))
        else:
            own[key.value] = (_line(key), value)
    return merged | own


def _scalar(kind: str, text: str) -> bool | int | float | str:
    """A number that JSON readers cannot hold stays text."""
    if kind == "bool":
        return text.lower() == "true"
    if kind == "int":
        return text if len(text) > 300 else int(text, 0 if text[:2] in ("0o", "0x") else 10)
    return float(text) if math.isfinite(float(text)) else text


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
