"""The whole sign-in, from nothing but a tenant's URL."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import async_playwright

from tests.support.codex import Codex
from tests.support.processes import Process, program
from tests.support.sign_in import http
from toolhub.models import ApiKey
from toolhub.services.inputs.people import NewMember
from toolhub.services.people import members

pytestmark = pytest.mark.once


def test_the_official_client_signs_in_through_chromium(tenant, platform):
    chromium = program("chromium", "apt-get install chromium")
    password = members.add_member(platform, tenant, NewMember(username="ada", role="member")).password
    # People type either name of loopback.
    url, faults = tenant.url.replace("127.0.0.1", "localhost"), []

    async def log_in_and_allow(page, address):
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda message: "/me/" in page.url and message.type == "error" and faults.append(message.text)
        )
        await page.goto(address)
        await page.get_by_label("Username").fill("ada")
        await page.get_by_label("Password").fill(password)
        await page.get_by_role("button", name="Log in").click()
        await page.get_by_label("Read-only").check()
        await page.get_by_role("button", name="Allow").click()

    async def use():
        async with async_playwright() as playwright, asyncio.TaskGroup() as tasks:
            page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()

            async def open_url(address):
                tasks.create_task(log_in_and_allow(page, address))

            auth = BrowserAuth("Notebook", open_url=open_url)
            async with (
                httpx2.AsyncClient(auth=auth, timeout=60) as session,
                Client(streamable_http_client(url, http_client=session)) as client,
            ):
                names = {tool.name for tool in (await client.list_tools()).tools}
                assert ("read_file" in names, "write_file" in names) == (True, False)
                await auth.for_server(url).refresh()
                assert (await client.call_tool("ping")).content[0].text == "pong"
            await auth.for_server(url).delete_tokens()

    asyncio.run(use())
    assert faults == []
    assert [(each.name, each.status) for each in ApiKey.objects.all()] == [("Notebook", "revoked")]


def test_codex_logs_in_and_calls(server, tenant, member, tmp_path):
    entry = f'mcp_oauth_credentials_store = "file"\n[mcp_servers.acme]\nurl = "{tenant.url}"\n'
    codex = Codex(tmp_path, server, entry)
    # Left to choose, Codex names a metadata document on the internet.
    command = [codex.command, "mcp", "login", "acme", "--oauth-client-registration", "dcr"]
    login = Process(command, codex.environment | {"BROWSER": "true"})
    try:
        address = login.wait_for(r"(/me/authorize/\S+)\s")[1]
        http.get(member.post(address, {"answer": "allow", "access": "all"})["Location"])
        assert login.popen.wait(30) == 0, login.output
    finally:
        login.stop()
    with codex.running() as call:
        assert call("acme", "ping")[0]["text"] == "pong"
