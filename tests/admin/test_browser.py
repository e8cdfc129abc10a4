import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.clients import Endpoint
from tests.support.processes import eventually, program
from toolhub.models import Job, Source
from toolhub.services.inputs.people import NewAccount
from toolhub.services.people import accounts

pytestmark = pytest.mark.once
expect.set_options(timeout=30_000)


@pytest.fixture
def browse(platform, server):
    """Runs steps in Chromium, logged in as a platform admin. A script error or a refused asset fails the test."""
    chromium = program("chromium", "apt-get install chromium")
    password = accounts.create_account(platform, NewAccount(username="ada", platform_admin=True)).password

    def drive(steps):
        faults = []
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(base_url=server.url, permissions=["clipboard-read", "clipboard-write"])
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto("/admin/")
            page.fill("[name=username]", "ada")
            page.fill("[name=password]", password)
            page.get_by_role("button", name="Log in").click()
            page.wait_for_selector(".th-page")
            steps(page)
        assert not faults

    def browse(steps):
        # Playwright keeps an event loop running in its thread, where Django refuses to query.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(drive, steps).result()

    return browse


def called_by_the_official_client(endpoint):
    async def call():
        async with endpoint.official() as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            return names, (await client.call_tool("ping", {})).content[0].text

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, call()).result()


def test_from_an_empty_installation_to_a_call_and_a_revoked_key(browse):
    def steps(page):
        def copied(within):
            within.get_by_role("button", name="Copy").click()
            expect(within.get_by_role("button", name="Copied")).to_be_visible()
            return page.evaluate("navigator.clipboard.readText()")

        page.get_by_role("link", name="Make a tenant").click()
        page.get_by_label("Slug").fill("acme")
        page.get_by_label("All tools of files").uncheck()
        page.get_by_role("button", name="Make tenant").click()
        url, token = (copied(page.locator(".th-columns .th-block").nth(each)) for each in (0, 1))
        page.get_by_role("button", name="Claude Desktop").click()
        bridge = json.loads(copied(page.locator("#host-3")))["mcpServers"]["acme"]
        assert (bridge["args"], bridge["env"]) == (["stdio", "--url", url], {"TOOLHUB_KEY": token})
        endpoint = Endpoint(url, token)
        assert called_by_the_official_client(endpoint) == ({"ping", "hello", "calculate"}, "pong")
        page.reload()
        assert copied(page.locator(".th-columns .th-block").nth(1)) == token
        page.locator(".th-tabs").get_by_role("link", name="Connect").click()
        expect(page.get_by_text("A key is shown only once")).to_be_visible()

        page.get_by_role("link", name="Tools", exact=True).click()
        page.get_by_label("Find tools").fill("basics/calculate")
        page.get_by_role("button", name="All off").click()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("hosts get 2 tools")).to_be_visible()
        eventually(lambda: set(endpoint.tools()) == {"ping", "hello"})

        page.locator(".th-tabs").get_by_role("link", name="Try it").click()
        page.get_by_label("Tool", exact=True).select_option("hello")
        page.locator("[name='arguments.name']").fill("<b>Ada</b>")
        page.get_by_role("button", name="Run").click()
        expect(page.locator("pre").first).to_contain_text("<b>Ada</b>")

        page.locator(".th-tabs").get_by_role("link", name="Keys").click()
        page.get_by_role("button", name="Revoke").click()
        eventually(lambda: endpoint.try_call("ping").status_code == 401)
        page.goto("/admin/")
        expect(page.locator("canvas")).to_have_count(2)

    browse(steps)


def test_rows_are_added_to_a_source_and_its_secret_outlasts_a_refusal(browse):
    def steps(page):
        def add_row(name, *texts):
            page.locator(f"fieldset:has(> legend:text-is('{name}')) > [data-add-row]").last.click()
            for text in texts:
                page.keyboard.insert_text(text)
                page.keyboard.press("Tab")

        page.goto("/admin/toolhub/source/add/?kind=openapi")
        page.set_input_files("[type=file]", {"name": "api.yaml", "mimeType": "text/yaml", "buffer": b"{}"})
        assert "api.yaml" not in page.eval_on_selector_all("[type=text]", "all => all.map(each => each.value)")

        page.goto("/admin/toolhub/source/add/?kind=http")
        page.fill("[name=name]", "billing")
        page.fill("[name='config.base_url']", "http://127.0.0.1:9")
        page.get_by_text("More settings").last.click()
        page.check("[name='config.allow_private_network']")
        add_row("Headers", "Authorization", "Bearer ${TOKEN}")
        add_row("Headers", "X-Env", "staging")
        tick = page.get_by_label("Secret", exact=True).last
        expect(tick).not_to_be_checked()
        page.locator(".th-entry:has([name$=':secret']) > .th-input").last.fill("4f9c2e71")
        expect(tick).to_be_checked()
        page.locator(".th-entry:has([name$=':secret']) > [data-remove-row]").last.click()
        add_row("Secrets", "TOKEN", "hunter2-hunter2")
        add_row("Tools", "first")
        add_row("Tools", "unwanted")
        page.locator(".th-entry.nested > [data-remove-row]").last.click()
        expect(page.locator(":focus")).to_have_text("Add")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".th-entry .th-error")).to_have_text("This field is required.")
        page.locator("[name$='.path']").fill("/invoices")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved the source billing.")).to_be_visible()

    browse(steps)
    source = Source.objects.get(name="billing")
    assert source.config["tools"] == {"first": {"path": "/invoices"}}
    assert source.secrets.get().name == "TOKEN"


def test_a_failed_call_is_found_with_the_keyboard(browse, host):
    host.call("ping")
    host.try_call("pign")
    eventually(lambda: host.tenant.calls.count() == 2)

    def steps(page):
        page.goto("/admin/toolhub/call/")
        page.get_by_text("More filters").press("Enter")
        page.get_by_label("Tenant", exact=True).fill(host.tenant.slug)
        page.get_by_label("Search", exact=True).press_sequentially("mcp__team__pign\n")
        expect(page.locator("tbody code")).to_have_text(["pign"])
        expect(page.get_by_label("Tenant", exact=True)).to_have_value(host.tenant.slug)

        page.goto(f"/admin/toolhub/tenant/{host.tenant.pk}/tools/")
        page.get_by_label("All tools of basics").focus()
        page.keyboard.press("Tab")
        for shown in (False, True):
            page.keyboard.press("Enter")
            expect(page.locator(".th-tool code:text-is('ping')")).to_be_visible(visible=shown)

    browse(steps)


def test_an_error_far_down_a_form_is_unfolded_and_scrolled_to(browse, make_tenant):
    tenant = make_tenant()

    def steps(page):
        page.set_viewport_size({"width": 375, "height": 400})
        # The first form is answered in place, and the second with a new page.
        for address, typed in [
            (
                "source/add/?kind=http",
                {"name": "far", "config.base_url": "https://a.example", "config.max_reply_bytes": "big"},
            ),
            (f"tenant/{tenant.pk}/change/", {"daily_quota": "many"}),
        ]:
            page.goto(f"/admin/toolhub/{address}")
            for name, text in typed.items():
                page.eval_on_selector(f"[name='{name}']", "(input, text) => input.value = text", text)
            page.locator("[name=name]").press("Enter")
            expect(page.locator(".th-error")).to_be_in_viewport()
            expect(page.locator(f"[name='{name}']")).to_be_focused()

        page.goto("/admin/toolhub/source/add/?kind=sql")
        page.get_by_label("Name").first.press_sequentially("nowhere\n")
        expect(page.locator("form :focus")).to_be_in_viewport()

    browse(steps)


def test_a_jobs_page_follows_the_job_by_itself(browse, make_tenant, connect):
    connect(make_tenant(approval=["basics/ping"])).call("ping")
    job = Job.objects.select_related("tenant").get()

    def steps(page):
        page.goto(f"/admin/toolhub/job/{job}/change/")
        expect(page.locator("[data-job-state]")).to_contain_text("waits for an admin")
        other_tab = page.context.browser.new_page(storage_state=page.context.storage_state())
        other_tab.goto(page.url.replace(f"toolhub/job/{job}/change", f"approvals/{job}"))
        other_tab.get_by_role("button", name="Approve").click()
        expect(page.locator(".th-badge.good")).to_have_text("Done")

    browse(steps)
