"""The registry that the members' pages add themselves to."""

from toolhub.web.sites import Site

SITE = Site("me", "toolhub.members.pages")
page, url = SITE.page, SITE.url
