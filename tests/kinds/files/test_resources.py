import asyncio

from tests.support.files import make_files

TEMPLATE = "toolhub://files/{root}/{+path}"
COMPLETION = {"ref": {"type": "ref/resource", "uri": TEMPLATE}, "argument": {"name": "path", "value": "src/"}}


def refusal(files, method, params):
    return files.post(method, params).json()["error"]["message"]


def test_the_official_client_lists_and_reads_files(files, folder):
    make_files(folder, {"a b#1%.md": "这是一个测试文件\r\n".encode("gbk"), "x.png": b"\0\1", ".env": ""})

    async def read_all():
        async with files.official() as client:
            assert [each.uri_template for each in (await client.list_resource_templates()).resource_templates] == [
                TEMPLATE
            ]
            listed = (await client.list_resources()).resources
            return {each.name: (await client.read_resource(each.uri)).contents[0] for each in listed}

    read = asyncio.run(read_all())
    assert list(read) == ["app/a b#1%.md", "app/a.txt", "app/src/main.py", "app/x.png"]
    assert read["app/a b#1%.md"].text == "这是一个测试文件\r\n"
    assert (read["app/x.png"].mime_type, read["app/x.png"].blob) == ("image/png", "AAE=")


def test_resources_keep_to_the_rules_of_the_root(files, folder):
    make_files(folder, {"src/.env": "secret", "big": "x" * 1_000_001})
    assert "denied" in refusal(files, "resources/read", {"uri": "toolhub://files/app/src/%2Eenv"})
    assert "outside" in refusal(files, "resources/read", {"uri": "toolhub://files/app/..%2Fapp2/x"})
    assert "read_file" in refusal(files, "resources/read", {"uri": "toolhub://files/app/big"})
    assert files.result("completion/complete", COMPLETION)["completion"]["values"] == ["src/main.py"]


def test_listing_and_reading_each_take_their_own_grant(files, connect):
    uri = {"uri": "toolhub://files/app/a.txt"}
    lister, reader = (connect(files.tenant, tools=[f"files/{tool}"]) for tool in ("list_files", "read_file"))
    assert "Unknown" in refusal(lister, "resources/read", uri)
    assert reader.result("resources/read", uri)["contents"][0]["text"] == "needle (1)\n"
    assert reader.result("resources/list")["resources"] == []
    assert "Unknown" in refusal(reader, "completion/complete", COMPLETION)


def test_the_list_goes_on_page_by_page_through_every_root(make_tenant, connect, folder):
    make_files(folder, {f"many/{number:03} é": "" for number in range(600)})
    roots = {"app": {"path": str(folder)}, "other": {"path": str(folder.parent / "app2")}}
    files = connect(make_tenant(tools=["files/*"], roots=roots))
    first = files.result("resources/list")
    last = files.result("resources/list", {"cursor": first["nextCursor"]})
    assert "nextCursor" not in last
    assert [each["name"] for each in first["resources"] + last["resources"]] == [
        "app/a.txt",
        *(f"app/many/{number:03} é" for number in range(600)),
        "app/src/main.py",
        "other/x",
    ]


def test_a_resource_whose_encoding_is_a_guess_says_so(files, folder):
    make_files(folder, {"short": "測試".encode("big5")})
    _, note = files.result("resources/read", {"uri": "toolhub://files/app/short"})["contents"]
    assert "cannot be told" in note["text"]
