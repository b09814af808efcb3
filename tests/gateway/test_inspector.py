"""The inspector in a real Chromium, against real repairs."""

import json
import re
import shutil
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.gateway import body_for
from tests.support.replies import HERMES, STRING, chunk, completion, schema, tool
from tests.support.upstream import Raw, refusal, sse, stall

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
BROKEN = completion(calls=[("run", "ls")])
KEYED = {"config": '[server]\nclient_key_env = "K"', "env": {"K": "sk-client"}}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def page(browser):
    expect.set_options(timeout=20_000)
    with closing(browser.new_page()) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@pytest.fixture
def fresh(start, upstream):
    return start("--upstream", upstream.url)


def rows(page):
    return page.get_by_role("listbox").get_by_role("option")


def test_from_the_empty_state_to_a_downloaded_record(page, fresh, upstream):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(fresh.url)
    expect(page.locator("#setup")).to_contain_text("No requests yet")

    upstream.says("Hello.", f"{MARKUP}\n{HERMES}")
    fresh.ask("responses", True)
    fresh.ask("messages", True, model=MARKUP)
    expect(page.locator("#requests .outcome")).to_have_text(["repaired", "clean"])
    page.keyboard.press("ArrowDown")
    expect(page.locator("#sent")).to_contain_text(MARKUP)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#sent")).to_contain_text("Hello.")
    with page.expect_download() as download:
        page.get_by_text("Download record").click()
    record = json.loads(download.value.path().read_text())
    assert (record["api"], record["outcome"], len(record["tools"])) == ("responses", "clean", 3)

    page.get_by_role("link", name="Models").click()
    expect(page.locator("#models")).to_contain_text(MARKUP)
    injected = "[window.ran, document.querySelectorAll('main script, main img').length]"
    assert page.evaluate(injected) == [None, 0]
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.click("#theme")
    assert page.evaluate(background) != light
    assert all(url.startswith(fresh.url) for url in loaded)


def test_failures(page, fresh, upstream):
    thought = completion(reasoning_content="Let me see.", finish="length")
    upstream.says(refusal(429, "Slow down."), thought, BROKEN, refusal(500, "Out of memory."))
    for _ in range(3):
        fresh.post("messages", stream=True)
    fresh.http.post("/v2/chat")
    page.goto(fresh.url)
    outcomes = ["refused 404", "asked in vain", "cut off", "error 429"]
    expect(page.locator("#requests .outcome")).to_have_text(outcomes)
    rows(page).first.click()
    expect(page.locator("#detail")).to_contain_text("There is no POST /v2/chat")
    expect(page.locator("#download")).to_be_hidden()
    page.keyboard.press("j")
    expect(page.locator(".try")).to_contain_text(["not a JSON object", "Out of memory."])
    expect(page.locator("#sent dt")).to_have_text("INVALID_JSON")
    page.keyboard.press("j")
    expect(page.get_by_text("Let me see.")).to_be_visible()
    expect(page.locator(".try")).to_contain_text("the token limit")
    page.keyboard.press("j")
    expect(page.locator("#sent")).to_contain_text(re.compile("Rate limited.*Slow down."))


def test_a_running_request(page, fresh, upstream):
    upstream.says(Raw([sse([chunk({"reasoning_content": "First I"})], done=False), stall]))
    page.goto(fresh.url)
    with closing(HTTPConnection(fresh.url.removeprefix("http://"))) as client:
        client.request("POST", "/v1/responses", json.dumps(body_for("responses", stream=True)))
        expect(page.locator("#requests .outcome")).to_have_text("thinking")
        rows(page).click()
        expect(page.get_by_text("First I")).to_be_visible()
    expect(page.locator("#detail-title")).to_contain_text("cancelled")
    expect(rows(page)).to_be_focused()


def test_a_restart_never_gives_another_requests_record(page, fresh, start, upstream):
    upstream.says("Before.", "After.")
    fresh.post("chat", model="earlier")
    page.goto(fresh.url)
    rows(page).click()
    expect(page.locator("#sent")).to_contain_text("Before.")
    fresh.stop()
    expect(page.locator("#status")).to_have_text("gateway unreachable")
    again = start("--upstream", upstream.url, "--port", fresh.url.rpartition(":")[2])
    again.post("chat", model="later")
    expect(page.locator("#requests .model")).to_have_text(["later"])
    expect(page.locator("#notice")).to_contain_text("restarted")
    with page.expect_response("**/record") as response:
        page.click("#download")
    assert response.value.status == 404
    expect(page.locator("#detail-notice")).to_contain_text("before the gateway was restarted")
    expect(page.locator("#sent")).to_contain_text("Before.")


def test_filters_live_in_the_address_and_models_have_rates(page, fresh, upstream):
    saved = completion(calls=[("save", '{"path": "a", "text": "b"}')])
    upstream.says(HERMES, saved, "a", "b", BROKEN)
    for model in ("good", "good", "good", "good", "bad"):
        fresh.post("chat", model=model)
    page.goto(f"{fresh.url}/?outcome=problems")
    expect(page.locator("#requests .model")).to_have_text(["bad"])
    page.click("#clear")
    page.select_option("#model", "good")
    page.select_option("#tool", "run")
    rows(page).click()
    assert "?model=good&tool=run&request=" in page.url
    page.reload()
    expect(page.locator("#count")).to_have_text("1 of 5 requests")
    expect(page.locator("#detail-title")).to_contain_text("repaired")
    page.go_back()
    page.go_back()
    expect(rows(page)).to_have_count(4)

    page.goto(f"{fresh.url}/?view=models")
    good, bad = (page.locator("tbody tr").nth(n).locator("td") for n in range(2))
    expect(good).to_have_text(["4", "75%", "25%", "0%", "0%", "0%", "0%", "text 25%"])
    expect(bad).to_have_text(["1", "0%", "0%", "0%", "100%", "0%", "0%", re.compile("syntax 100%")])


def test_a_long_edit_at_a_glance_by_keyboard_and_on_a_phone(page, fresh, upstream):
    edit = tool("edit", schema(["old_str", "new_str"], old_str=STRING, new_str=STRING))
    old = "".join(f"line {number}\n" for number in range(200))
    arguments = json.dumps({"old_string": old, "new_str": old + "x" * 9000})
    upstream.says("Hello.", completion(calls=[("edit", arguments)]))
    names = [f"{'org/long-name-' * 6}{size}-instruct" for size in ("8b", "70b")]
    for name in names:
        fresh.post("chat", model=name, tools=[edit])
    page.goto(fresh.url)
    rows(page).first.click()
    expect(page.locator("#detail del, #detail ins")).to_have_text(["old_string", "old_str"])
    expect(page.locator("#sent summary").first).to_have_text("196 unchanged lines")
    assert page.locator("#sent dd").first.inner_text().startswith("line 0\nline 1\n")
    expect(page.locator("#requests [tabindex='0']")).to_have_count(1)

    address, text = page.url, page.locator("#sent .scrolls")
    text.press("ArrowDown")
    expect(text).not_to_have_js_property("scrollTop", 0)
    assert page.url == address

    page.set_viewport_size({"width": 360, "height": 700})
    overflows = "(nodes) => nodes.some((node) => node.scrollWidth > node.clientWidth)"
    assert not page.locator("html, main, #detail").evaluate_all(overflows)
    page.keyboard.press("Escape")
    expect(rows(page).first).to_be_focused()
    assert not page.locator("html, main, #list, #requests .model").evaluate_all(overflows)


def test_it_asks_for_the_client_key(page, start, upstream):
    gateway = start("--upstream", upstream.url, **KEYED)
    gateway.ask("chat", False)
    page.goto(gateway.url)
    page.fill("#key", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#wrong-key")).to_be_visible()
    page.fill("#key", "sk-client")
    page.evaluate("for (const _ of [1, 2]) document.forms.locked.requestSubmit()")
    expect(rows(page)).to_have_count(1)
    gateway.ask("chat", False)
    expect(rows(page)).to_have_count(2)


def test_the_key_in_the_fragment_opens_the_page_and_leaves_the_address(page, start, upstream):
    gateway = start("--upstream", upstream.url, **KEYED)
    page.goto(f"{gateway.url}/#key=sk-client")
    expect(page.locator("#recipes")).to_contain_text("ANTHROPIC_AUTH_TOKEN=$TOOLMEND_KEY")
    assert page.url == f"{gateway.url}/"
    assert not re.search("sk-client|none", page.inner_text("body"))


def test_the_set_up_lines_are_the_manuals(page, gateway):
    manual = (Path(__file__).parents[2] / "docs/clients.md").read_text()
    page.goto(f"{gateway.url}/?view=setup")
    expect(page.locator("#recipes pre")).to_have_count(5)
    shown = "\n".join(page.locator("#recipes pre").all_inner_texts())
    for line in shown.replace(gateway.url, "http://127.0.0.1:8787").splitlines():
        assert line in manual
