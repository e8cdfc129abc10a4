"""The page framework of the admin and the members' site. To add a page, add a function to either site's `pages/`.

    @page("toolhub/job/", nav=Nav("Jobs", "schedule", "Activity"))          # This page is in the sidebar.
    def jobs(request: AdminRequest) -> HttpResponse:
        rows, pager = request.paged(request.rows(Job))
        return request.show("Jobs", table(["Job", "Made"], [[job, when(job.created_at)] for job in rows]), pager)

    @page("toolhub/tenant/<int:tenant>/keys/", tab="Keys")                  # This one is a tab of each tenant.
    def tenant_keys(request: AdminRequest, tenant: Tenant) -> HttpResponse:
        form = InputForm(NewKey, request)                                   # The service's input gives the fields.
        if form.submit(lambda new: create_key(request.actor, tenant, new)):
            return request.succeed("Made the key.")
        return request.show("Keys", form.card("Make key"))

A URL parameter that is named for a model arrives as its row, or the response is 404. `url("tenant_keys", tenant)`
gives a page's address. `parts` has tables, cards, badges and buttons, and all of them escape their text. A page with
markup of its own passes `request.fragment(template)` to `show`. Its styles and scripts go in static files, because
inline scripts are refused. A page writes only through services, and only on POST. If it lets a ServiceError out,
the user is shown the error.

Three things hold for every page, with nothing to call. A form that is sent twice takes effect once (`repeats`). A form
saves only what its user changed (`forms.merging`). When a service warns of a loss, the user is asked first.
"""
