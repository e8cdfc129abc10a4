"""The URLs under /admin/."""

from django.urls import path

from toolhub.admin.layout import LAYOUT
from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import SITE
from toolhub.web.repeats import uninterrupted
from toolhub.web.requests import with_content_policy

app_name = "admin"
urlpatterns = [
    path("login/", with_content_policy(LAYOUT.login), name="login"),
    path("logout/", with_content_policy(LAYOUT.admin_view(LAYOUT.logout)), name="logout"),
    # Unfold's templates link to this view. With no ModelAdmin registered, it finds nothing.
    path("search/", with_content_policy(LAYOUT.admin_view(LAYOUT.search)), name="search"),
    *(
        path(each.route, uninterrupted(LAYOUT.admin_view(AdminRequest.view_for(each))), name=each.name)
        for each in SITE.load_pages()
    ),
]
