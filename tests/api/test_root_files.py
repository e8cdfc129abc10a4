def test_files_are_uploaded_listed_downloaded_and_restored(api_of, make_tenant):
    tenant = make_tenant(roots={"own": {}})
    api, root = api_of(tenant), f"tenants/{tenant.slug}/roots/own/"
    for path in ("d/a", "d/b"):
        api(f"PUT {root}file/", {"path": path, "base64": "AAE=\n"}, 204)
    assert api(f"GET {root}files/?folder=d&limit=1")["next"] == 1
    assert api.listed(f"{root}files/?folder=d&cursor=1", "path") == ["d/b"]
    api(f"DELETE {root}file/?path=d/a", status=204)
    [version] = api.listed(f"{root}versions/", "id")
    api(f"POST {root}versions/{version}/restore/")
    assert api(f"GET {root}file/?path=d/a") == {"path": "d/a", "base64": "AAE="}
    assert "base64" in api.refused(f"PUT {root}file/", {"path": "c", "base64": "plain text!"})
    api_of(make_tenant())(f"GET {root}file/?path=d/a", status=404)
