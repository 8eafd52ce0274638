import re

from playwright.sync_api import expect

from graticule.evaluate.scripted_agent import RULE
from graticule.store.records import LoggedEvent
from tests import chats
from tests.inspector import sessions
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
    expect(row).to_contain_text(re.compile("archived|in the digest|in a note"))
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
    expect(page.locator(".readout").last).to_contain_text(f"Message #3 at turn {len(newest) - 2}: ephemeral")
    expect(page.locator(".readout").last).to_contain_text("tool, turn 1: ")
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

    page.get_by_label("Policy, in YAML").fill("enabled: false")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".titles")).to_contain_text("The model would see")
    expect(page.locator(".gone")).to_have_count(0)
    expect(page.locator(".changes")).to_contain_text("archived → whole")

    page.get_by_role("button", name="Reset").click()
    expect(page.locator(".titles")).to_contain_text("The model saw")


def test_hostile_text_stays_text_in_every_view(store, inspector, visit):
    messages = [chats.user(HOSTILE), *chats.step(HOSTILE, say=HOSTILE), *chats.work(12)]
    record = rewritten(store, chats.body(messages, model=HOSTILE), rules=[{"text": HOSTILE}])
    record.error, record.events = HOSTILE, [LoggedEvent(1, "rounds", HOSTILE, HOSTILE)]
    store.finish(record, {})
    views = {
        "?q=onerror": ".items a",
        f"conversation/{record.conversation}": ".rule",
        f"request/{record.id}": "pre.added",
        f"request/{record.id}?show=prompt": ".prompt",
        f"request/{record.id}?find=onerror": ".verdict pre",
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

    for view, ready in (("", "td"), (f"conversation/{newest['conversation']}", ".awe"), (f"request/{newest['id']}?show=prompt", ".prompt"), ("?q=amount", ".matches"), (f"request/{newest['id']}?find=import", "li.sides")):  # fmt: skip
        page.goto(page_url(demo, view))
        page.locator(ready).first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, view

    expect(page.locator(".titles")).to_be_visible()
    titles = page.locator("li.sides").first.evaluate("row => [...row.children].map(side => getComputedStyle(side, '::before').content)")  # fmt: skip
    assert titles == ['"The client sent"', '"The model saw"']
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


def test_a_pasted_line_leads_to_the_last_request_that_held_it_and_to_its_mark(coded, visit):
    server, rewrites = coded
    line = next(own for own in chats.log(1).split("\n") if own.encode() not in rewrites[-1].body)
    last = next(rewrite for rewrite in rewrites[::-1] if line.encode() in rewrite.body)
    page = visit(server, f"request/{rewrites[-1].record.id}")

    page.get_by_label("A line to look for").fill(line)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(
        f"No. It left at the collection of turn {last.turn + 1}."
    )
    page.locator(".verdict a.mono").click()
    expect(page.locator(".sought")).to_have_attribute("data-sent", "no")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="The request before").click()
    expect(page.locator(".verdict mark")).to_have_text(line)

    page.goto(page_url(server, f"conversation/{last.record.conversation}"))
    expect(page.locator("h1")).to_have_text(sessions.REQUEST)
    expect(page.locator(".card", has_text="Rules in force")).to_contain_text(
        f"{sessions.RULE}quoted in the digest"
    )
    expect(page.locator(".card", has_text="Open work").last).to_contain_text("todo listin the prompt")
    page.get_by_role("link", name=f"Turn {last.turn + 1}", exact=True).click()
    expect(page.locator(".heading")).to_contain_text(f"collectedturn {last.turn + 1}")


def test_stepping_keeps_the_message_every_press_and_an_edited_policy(coded, visit):
    server, rewrites = coded
    page = visit(server, f"request/{rewrites[-1].record.id}?message=9")
    page.get_by_text("Try another policy").click()
    page.get_by_label("Policy, in YAML").fill("keep: 0.2")
    page.locator(".chosen").click(position={"x": 8, "y": 4})

    # As Windows reports AltGr, and faster than any request loads.
    press = "{key: '[', ctrlKey: true, altKey: true, bubbles: true}"
    page.evaluate(
        f"for (const _ of 'four') document.body.dispatchEvent(new KeyboardEvent('keydown', {press}))"
    )
    page.keyboard.press("]")

    expect(page.locator("h1")).to_have_text(f"Request {rewrites[-4].record.id}")
    expect(page.locator(".chosen")).to_have_attribute("data-index", "9")
    expect(page.locator(".chosen")).to_be_in_viewport()
    expect(page.get_by_label("Policy, in YAML")).to_have_value("keep: 0.2")


def test_back_and_reload_keep_the_place_and_a_closed_original_leaves_no_entry(coded, visit):
    server, rewrites = coded
    page = visit(server, f"conversation/{rewrites[0].record.conversation}")
    page.locator(".awe").wait_for()
    page.locator(".plot.tall").hover()
    page.mouse.wheel(0, 250)
    page.wait_for_function("() => scrollY >= 250")
    page.locator(".plot.tall").hover()
    top, reading = page.evaluate("scrollY"), page.locator(".readout > div:first-child").last.inner_text()

    page.locator(".plot.tall").click()
    page.locator(".chosen a").first.click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "open=" not in url)
    page.mouse.move(0, 0)
    for comeback in page.go_back, page.reload:
        comeback()
        expect(page.locator(".readout > div:first-child").last).to_have_text(reading)
        page.wait_for_function("top => scrollY === top", arg=top)


def test_a_finger_reads_a_chart_before_it_opens_a_request_and_archived_is_not_blank(coded, visit):
    server, rewrites = coded
    phone = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "color_scheme": "dark"}
    page = visit(server, view := f"conversation/{rewrites[0].record.conversation}", **phone)

    page.locator(".plot.tall").tap(position={"x": 250, "y": 3})
    expect(page.locator(".readout").last).to_contain_text("You are a coding agent.")
    assert page.url.endswith(view)
    colours = page.evaluate("""[
      getComputedStyle(document.querySelector(".key.archived")).backgroundColor,
      getComputedStyle(document.querySelector(".key.unsent")).backgroundColor,
    ]""")
    archived, blank = (sum(map(float, re.findall(r"[\d.]+", colour)[:3])) for colour in colours)
    assert archived > 2 * blank
    page.locator(".readout").last.get_by_role("link", name="Open").tap()
    expect(page.locator(".chosen")).to_have_attribute("data-index", "0")


def test_an_original_is_copied_whole_with_its_blank_lines(store, inspector, visit):
    text = "\n".join("" if n % 5 in (0, 4) else f"  line {n} 🦓" for n in range(1, 2204))
    record = rewritten(store, [chats.user(text)], budget=50_000)
    view = f"request/{record.id}?open={store.rows(record.id)[0].handle}"
    page = visit(inspector, view, permissions=["clipboard-read", "clipboard-write"])

    page.locator(".listing").press("Control+a")
    page.keyboard.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()") == text
    page.evaluate("navigator.clipboard.writeText('')")
    page.get_by_role("button", name="Copy all").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == text


def test_a_failure_a_picture_a_download_and_an_outage(host, upstream, visit):
    upstream.script = lambda call: call.reply({"error": {"message": "Slow down."}}, 429)
    server = host(policy=(policy := "# Ours.\nbudget: auto\n"))
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{sessions.PIXEL}"}}
    name = server.post(chats.body([chats.user([picture])])).headers["x-graticule-request-id"]
    page = visit(server, f"request/{name}", expected="net::ERR_FAILED")

    expect(page.locator(".titles")).to_contain_text("Forwarded, but it failed with status 429")
    page.get_by_text("Try another policy").click()
    page.get_by_label("Policy, in YAML").press("Control+End")
    page.keyboard.insert_text("keep: 0.3")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download policy.yaml").click()
    assert download.value.path().read_bytes().decode() == f"{policy}keep: 0.3"

    page.route("**/api/**", lambda route: route.abort())
    page.get_by_role("link", name="The whole prompt").click()
    expect(page.get_by_text("The proxy does not answer")).to_be_visible()
    page.unroute("**/api/**")
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_text("The proxy does not answer")).to_have_count(0)
