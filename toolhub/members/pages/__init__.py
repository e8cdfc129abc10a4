"""The members' pages, with one subject in each module. Every module here is imported when the URLs load.

`<tenant>` in a route arrives as a tenant of which the person is a member, or the response is 404. Look up any other
row by both that tenant and `request.user`. A plain member's actor manages no tenant, so a service checks
`actor.user_id` and the membership, as `keys.create_own_key` does. `toolhub.web` has an example of a page.
"""
