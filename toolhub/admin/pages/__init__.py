"""The admin's pages, with one subject in each module. Every module here is imported when the URLs load.

A page reads through `request.rows`, which gives only what the admin may see. A function under `@dashboard_check`
adds lines to the dashboard. `toolhub.web` has an example of a page.
"""
