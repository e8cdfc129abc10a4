"""Writes a tree of fields as HTML. A source may have thousands, which templates are too slow for."""

import re
from html import escape

from django.utils.safestring import SafeString

from toolhub.web.forms.fields import Field

_INPUT_TYPES = {"text": "text", "number": "text", "secret": "password", "time": "datetime-local"}
_KEY_LABEL = 'placeholder="Name" aria-label="Name"'
_REMOVE = '<button type="button" class="th-button small" data-remove-row>Remove</button>'


def markup(field: Field) -> SafeString:
    return SafeString(_labelled(field))


def _labelled(field: Field) -> str:
    label = escape(field.label) + " (UTC)" * (field.widget == "time")
    label += '<span class="th-required" title="Required">*</span>' * field.required
    about = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(field.help))
    about = about and f'<p class="th-help">{about}</p>'
    if field.widget in ("group", "list", "map"):
        legend = f"<legend>{label}</legend>"
        return f'<fieldset class="th-field {field.widget}">{legend}{about}{_errors(field)}{_control(field)}</fieldset>'
    label = f'<label for="id_{escape(field.name)}">{label}</label>'
    if field.widget == "switch":
        return f'<div class="th-field switch">{_control(field)}<div>{label}{about}{_errors(field)}</div></div>'
    return f'<div class="th-field">{label}{_control(field)}{_errors(field)}{about}</div>'


def _errors(field: Field) -> str:
    return "".join(f'<p class="th-error" role="alert">{escape(each)}</p>' for each in field.errors)


def _control(field: Field) -> str:
    name, text = escape(field.name), escape(field.text)
    named = f'name="{name}" id="id_{name}"' + ' aria-invalid="true"' * bool(field.errors)
    named += ' aria-label="Value"' * bool(field.slot)
    hint = f'placeholder="{"Stored. Leave empty to keep it." if field.kept else escape(field.placeholder)}"'
    match field.widget:
        case "group":
            return f'<div class="th-fields">{"".join(map(_labelled, field.children))}</div>'
        case "list" | "map":
            assert field.blank is not None
            rows = "".join(_row(field, each) for each in field.children)
            blank = f'<template data-slot="{field.blank.slot}">{_row(field, field.blank)}</template>'
            return f'{rows}{blank}<button type="button" class="th-button small" data-add-row>Add</button>'
        case "switch":
            return f'<input type="checkbox" class="th-switch" {named}{" checked" * (field.text == "true")}>'
        case "select":
            options = "".join(
                f'<option value="{escape(each)}"{" selected" * (each == field.text)}>{escape(each) or "—"}</option>'
                for each in field.options
            )
            return f'<select class="th-input" {named}>{options}</select>'
        case "lines" | "json" | "upload":
            # A browser drops a first line break, so one is always there to drop.
            control = f'<textarea class="th-input {field.widget}" rows="1" {named} {hint}>\n{text}</textarea>'
        case _:
            filling = "new-password" if field.widget == "secret" else "off"
            kind = f'type="{_INPUT_TYPES[field.widget]}" autocomplete="{filling}"'
            control = f'<input class="th-input {field.widget}" {kind} {named} value="{text}" {hint}>'
    if field.widget == "upload":
        control += f'<input type="file" name="{name}:file" aria-label="Or choose a file">'
    if field.kept and not field.required:
        control += f'<label class="th-check"><input type="checkbox" name="{name}:remove"> Remove it</label>'
    if field.empty is not None:
        box = f'<input type="checkbox" name="{name}:empty"{" checked" * field.empty}>'
        control += f'<label class="th-check">{box} Send empty text</label>'
    return control


def _row(parent: Field, row: Field) -> str:
    start = f'<input type="hidden" name="{escape(parent.name)}" value="{escape(row.slot)}">'
    key = escape(str(row.key))
    if parent.widget == "map":
        start += f'<input class="th-input key" name="{escape(row.name)}:key" value="{key}" {_KEY_LABEL}>'
    if row.widget not in ("group", "list", "map"):
        return f'<div class="th-entry">{start}{_control(row)}{_REMOVE}{_errors(row)}</div>'
    opened = " open" * (row is parent.blank or row.has_errors or len(parent.children) < 2)
    details = f"<details{opened}><summary>Details</summary>{_control(row)}</details>"
    return f'<div class="th-entry nested">{start}{_REMOVE}{_errors(row)}{details}</div>'
