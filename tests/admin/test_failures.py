from django.test import Client


def test_a_request_that_django_refuses_is_told_what_to_do(admin):
    assert "TOOLHUB_PUBLIC_URL" in admin.get("/admin/", headers={"Host": "elsewhere.example"}).text
    assert "reload the page" in Client(enforce_csrf_checks=True).post("/admin/login/").text
    assert "/t/TENANT/mcp" in admin.post("/mcp").text
    assert "30,000 fields" in admin.post("/admin/toolhub/tenant/add/", {"tools": ["1"] * 30_001}).text


def test_a_form_takes_a_long_text(admin):
    assert admin.post("/admin/toolhub/tenant/add/", {"instructions": "x" * 3_000_000}).status_code == 200


def test_every_error_page_has_a_way_on(admin):
    browser = {"Accept": "text/html,*/*;q=0.8", "Referer": "http://testserver/admin/auth/user/", "Host": "testserver"}
    pages = [
        admin.get("/nowhere", headers=browser),
        admin.get("/admin/toolhub/tenant/999999/", headers=browser),
        admin.get("/admin/toolhub/tenant/999999/delete/", headers=browser),
        admin.get("/me/join/?code=none", headers=browser),
        admin.get("/me/authorize/", headers=browser),
        Client(enforce_csrf_checks=True).post("/admin/login/", headers=browser),
    ]
    assert [each.status_code for each in pages] == [404, 404, 405, 404, 400, 403]
    assert all('/admin/auth/user/">Go back' in each.text for each in pages)
    assert "elsewhere" not in admin.get("/nowhere", headers=browser | {"Referer": "http://elsewhere.example/"}).text
