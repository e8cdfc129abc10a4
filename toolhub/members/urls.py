"""The URLs under /me/."""

from django.urls import path

from toolhub.members.requests import MemberRequest
from toolhub.members.site import SITE
from toolhub.web.repeats import uninterrupted

app_name = "me"
urlpatterns = [
    path(each.route, uninterrupted(MemberRequest.view_for(each)), name=each.name) for each in SITE.load_pages()
]
