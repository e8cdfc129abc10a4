"""The web admin. To extend it, add a module to `pages/`; each one there is imported at start.

    @page("toolhub/job/", nav=Nav("Jobs", "schedule", "Activity"))          # an entry in the sidebar
    def jobs(visit: Visit) -> HttpResponse:
        rows, pager = visit.paged(visit.rows(Job))                          # only what the actor may see
        return visit.show("Jobs", table(["Job", "Began"], [[job.name, when(job.at)] for job in rows]), pager)

    @page("toolhub/sandboxroot/<int:sandboxroot>/files/", tab="Files")      # a tab of each root
    def root_files(visit: Visit, sandboxroot: SandboxRoot) -> HttpResponse:
        form = Form.of(NewFolder, visit)                                    # fields from a pydantic input
        if form.submit(lambda data: make_folder(visit.actor, sandboxroot, data)):
            return visit.done("Made the folder.")
        return visit.show("Files", form.card("Make folder"))

    @attention                                                              # a line on the dashboard
    def stuck_jobs(visit: Visit) -> Iterator[Notice]:
        yield Notice("3 jobs wait for a worker.", url("jobs"))

A URL parameter named for a model arrives as its row, found through `Actor.restrict`, or the answer
is 404. `url("root_files", root)` gives a page's address. `parts` has tables, cards, badges and
buttons, all of which escape their text. A page with markup of its own passes `visit.part(template)`
to `show`; its styles and scripts go in static files, because inline scripts are refused. Writes go
through services, and only on POST: a ServiceError that a page lets out is shown to the user.
"""

import importlib
import pkgutil

from toolhub.admin import pages
from toolhub.admin.routes import site

for _module in pkgutil.iter_modules(pages.__path__):
    importlib.import_module(f"{pages.__name__}.{_module.name}")

__all__ = ["site"]
