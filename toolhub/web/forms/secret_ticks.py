"""The "Secret" tick beside each header, query and environment value."""

from typing import Any

from django.http import QueryDict

from toolhub.guards.secrets.references import refers, split_choice, with_choice
from toolhub.web.forms.fields import ABSENT, Field


def without_choice(stored: Any) -> Any:
    return split_choice(stored)[1] if isinstance(stored, str) else stored


def read_tick(row: Field, stored: Any, posted: QueryDict | None) -> None:
    """Set a row's tick, and write what it says into the row's value."""
    choice, shown = split_choice(stored) if isinstance(stored, str) else ("", "")
    was_secret = refers(shown)
    row.secret = was_secret or stored is ABSENT
    row.secret_chosen = row.secret or choice == "plain"
    if was_secret:
        row.placeholder = "Stored. Leave empty to keep it."
    asked = posted is not None and f"{row.name}:chosen" in posted
    if posted is not None and asked:
        row.secret, row.secret_chosen = f"{row.name}:secret" in posted, bool(posted[f"{row.name}:chosen"])
    untouched = row.value == without_choice(stored) or (was_secret and row.value is ABSENT)
    if untouched and was_secret and not row.secret:
        row.errors.append("A stored secret is never shown. Type the value again to keep it in the clear.")
    elif untouched and row.secret == was_secret:
        row.value = stored
    elif asked and isinstance(row.value, str) and not refers(row.value):
        # A tick that was off only because the old value was plainly no secret says nothing of the new value.
        row.value = with_choice("secret" if row.secret else "plain" * row.secret_chosen, row.value)
