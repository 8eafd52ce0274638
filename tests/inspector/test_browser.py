import re

from playwright.sync_api import expect

from graticule.evaluate.scripted_agent import RULE
from graticule.store.records import Happening
from tests import chats
from tests.inspector.hosting import page_url
from tests.inspector.logs import get, log, rewritten

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=15_000)


def tab_to(page, target):
    target.wait_for()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return expect(target).to_have_css("outline-style", "solid")
    raise AssertionError(f"Tab never reached {target}")


def test_from_the_overview_to_a_request_to_an_archived_original(demo, visit):
    page = visit(demo)
    expect(page.locator(".tile").first).to_contain_text("Input tokens saved")

    page.locator("td a.mono").first.click()
    row = page.locator("li.sides", has=page.get_by_text("#5 ·"))
    expect(row).to_contain_text(re.compile("archived|in the digest"))
    row.get_by_role("link").click()

    expect(page.get_by_role("dialog")).to_contain_text("AssertionError: '12.5' != '12.05'")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_the_keyboard_reaches_every_view(demo, visit):
    page, newest = visit(demo), get(demo, "requests")["requests"]

    tab_to(page, page.get_by_role("link", name="The tests of report.py fail"))
    page.keyboard.press("Enter")
    expect(page.locator(".card", has_text="Rules in force")).to_contain_text(RULE)
    tab_to(page, page.get_by_role("application", name="What became of each message"))
    for key in ("ArrowLeft", "ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator(".readout").last).to_contain_text(
        f"Message #3 in request {len(newest) - 1}: ephemeral"
    )
    page.keyboard.press("Enter")

    tab_to(page, link := page.locator(".chosen a"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("textwrap.py")
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    page.keyboard.press("]")
    expect(page.locator("h1")).to_have_text(f"Request {newest[0]['id']}")


def test_search_and_filters_are_links(demo, visit):
    page = visit(demo, "?action=collected")
    expect(page.get_by_label("action")).to_have_value("collected")
    expect(page.locator("td .badge").first).to_have_text("collected")

    page.keyboard.press("/")
    page.keyboard.insert_text("format_amount(")

    expect(page.locator("mark").first).to_have_text("format_amount(")
    assert page.url.endswith("?action=collected&q=format_amount%28")


def test_a_policy_is_edited_and_previewed_in_the_page(demo, visit):
    page = visit(demo, f"request/{get(demo, 'requests')['requests'][0]['id']}")
    page.get_by_text("Try another policy").click()

    page.get_by_role("textbox").fill("enabled: false")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".titles")).to_contain_text("The model would see")
    expect(page.locator(".gone")).to_have_count(0)

    page.get_by_role("button", name="Reset").click()
    expect(page.locator(".titles")).to_contain_text("The model saw")


def test_hostile_text_stays_text_in_every_view(store, inspector, visit):
    messages = [chats.user(HOSTILE), *chats.step(HOSTILE, say=HOSTILE), *chats.work(12)]
    record = rewritten(store, chats.body(messages, model=HOSTILE), rules=[{"text": HOSTILE}])
    record.error, record.events = HOSTILE, [Happening(1, "rounds", HOSTILE, HOSTILE)]
    store.finish(record, {})
    views = {
        "?q=onerror": ".items a",
        f"conversation/{record.conversation}": ".pair .items",
        f"request/{record.id}": "pre.added",
        f"request/{record.id}?open={store.rows(record.id)[0].handle}": ".listing",
    }

    page = visit(inspector)
    for view, place in views.items():
        page.goto(page_url(inspector, view))
        expect(page.locator(place).first).to_contain_text(HOSTILE)
        expect(page.locator("main, dialog").locator("img, script")).to_have_count(0)


def test_an_empty_log_says_how_to_begin_and_fills_by_itself(store, inspector, visit):
    page = visit(inspector)
    expect(page.locator(".welcome")).to_contain_text(f"OPENAI_BASE_URL={inspector.url}")
    expect(page.locator(".welcome")).to_be_visible()

    log(store, 1000, 900, cached_before=990)

    expect(page.locator(".welcome")).to_be_hidden()
    expect(page.locator(".tile", has_text="Input cost")).to_contain_text(re.compile("loss.*an estimate"))


def test_every_view_fits_a_phone_in_either_theme(demo, visit):
    newest = get(demo, "requests")["requests"][0]
    page = visit(demo, viewport={"width": 375, "height": 700}, color_scheme="dark")

    for view, ready in (("", "td"), (f"conversation/{newest['conversation']}", ".awe"), (f"request/{newest['id']}", "li.sides")):  # fmt: skip
        page.goto(page_url(demo, view))
        page.locator(ready).first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, view

    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 26)")
    page.get_by_role("button", name="Light theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 241)")


def test_claims_show_what_was_replaced_and_what_conflicts(store, inspector, visit):
    said = [chats.user("The port is 8080."), *chats.says("Actually, the port is 9090.")]
    record = rewritten(store, [*said, *chats.step("The port is 7070.")])

    claims = visit(inspector, f"conversation/{record.conversation}").locator(".card", has_text="Claims and")

    expect(claims.locator(".superseded")).to_have_text("The port is 8080.")
    expect(claims.locator("li").first).to_contain_text(re.compile("7070.*Conflicts with.*9090"))
    expect(claims).to_contain_text("2 conflicts")
