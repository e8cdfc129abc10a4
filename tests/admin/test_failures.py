from django.test import Client


def test_a_request_that_django_refuses_is_told_what_to_do(admin):
    assert "TOOLHUB_PUBLIC_URL" in admin.get("/admin/", headers={"Host": "elsewhere.example"}).text
    assert "reload the page" in Client(enforce_csrf_checks=True).post("/admin/login/").text
    assert "/t/TENANT/mcp" in admin.post("/mcp").text
    assert "30,000 fields" in admin.post("/admin/toolhub/tenant/add/", {"tools": ["1"] * 30_001}).text


def test_a_form_takes_a_long_text(admin):
    assert admin.post("/admin/toolhub/tenant/add/", {"instructions": "x" * 3_000_000}).status_code == 200
