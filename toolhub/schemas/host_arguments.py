"""Recognises the arguments that a host adds to a call by itself, and that no model can leave out."""

from collections.abc import Collection

from toolhub.schemas.shapes import JsonObject
from toolhub.wording import skeleton

#: n8n adds the first, and Gemini CLI the second. No tool that takes arguments of any name means these.
_ALWAYS_THE_HOSTS = frozenset({"toolCallId", "wait_for_previous"})
#: n8n, CrewAI, Cline and Cursor add these, in that order.
_THE_HOSTS = _ALWAYS_THE_HOSTS | {"chatInput", "security_context", "task_progress", "random_string"}
#: A model might write these too, so they count as n8n's only beside one of its other arguments.
_FROM_N8N = _THE_HOSTS | {"sessionId", "action", "tool"}


def without_host_arguments(given: JsonObject, names: Collection[str], *, takes_others: bool) -> JsonObject:
    """Drop what a host added. A tool's own argument stays, and so does what may be a near miss of one."""
    from_n8n = "toolCallId" in given or "chatInput" in given
    added = given.keys() & (_ALWAYS_THE_HOSTS if takes_others else _FROM_N8N if from_n8n else _THE_HOSTS)
    if not added:
        return given
    lacking = {skeleton(name) for name in names if name not in given}
    added = {name for name in added if name not in names and skeleton(name) not in lacking}
    return {name: value for name, value in given.items() if name not in added}
