"""The pages of the members' site, under /me/. Each module here is imported when the URLs load.

    @page("t/<tenant>/notes/", tab="Notes", order=40)                       # a tab of each of the person's tenants
    def notes(visit: Visit, tenant: Tenant) -> HttpResponse:
        form = Form.of(NewNote, visit)                                      # toolhub.web.forms
        if form.submit(lambda data: add_note(visit.actor, tenant, data)):
            return visit.done("Added the note.")
        return visit.show("Notes", table(...), form.card("Add"))            # toolhub.web.parts

`page`, `url` and `Visit` come from `toolhub.oauth.site`. A page needs a login unless it is `public`.
`<tenant>` arrives as a Tenant of which `visit.user` is a member, or the answer is 404, and
`url("notes", tenant.slug)` gives the address. Look up any other row by both the tenant and the user.
A plain member's `visit.actor` manages no tenant, so a service checks `actor.user_id` and the
membership, as `keys.create_own_key` does. Writes go through services, and only on POST: a
ServiceError that a page lets out is shown to the person.
"""
