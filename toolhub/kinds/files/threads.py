"""Runs each sort of file work in a lane of its own, so that a tenant's plain reads never wait for its slow calls."""

from collections.abc import Callable
from enum import StrEnum
from typing import ParamSpec, TypeVar

from toolhub.contracts import CallContext
from toolhub.guards.fairness.threads import current_lane, using
from toolhub.kinds.files import documents

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Lane(StrEnum):
    #: These wait for the child process that extracts a document's text.
    DOCUMENTS = "documents"
    #: One call that reads fifty files may take seconds.
    BATCHES = "batches"
    #: Listings and quick searches may wait for a root's watcher.
    WALKS = "walks"
    #: A search that runs as a job may take minutes.
    SCANS = "scans"
    #: Writes may wait for a folder's lock.
    CHANGES = "changes"

    async def run(self, context: CallContext, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        with using(current_lane, self.value):
            return await context.in_thread(work, *args, **kwargs)


async def run_read(context: CallContext, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Run a read in the default lane. If it turns out to need a child process, it starts again in the documents'."""
    try:
        with using(documents.may_wait, False):
            return await context.in_thread(work, *args, **kwargs)
    except documents.WouldWait:
        return await Lane.DOCUMENTS.run(context, work, *args, **kwargs)
