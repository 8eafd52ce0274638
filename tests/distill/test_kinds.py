import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graticule.clients.actions import Action
from graticule.distill.excerpt import best, excerpt
from graticule.distill.kinds import KINDS
from graticule.distill.reading import read_output
from graticule.tokens import count
from tests import chats


def extract(text, kind, tokens=200, path=""):
    reading = read_output(text, count, action=Action("view", reads=(path,)) if path else None)
    assert reading.kind == kind
    result = excerpt(reading, best(reading, tokens))
    assert count(result) <= tokens + 10
    return result


def test_a_log_keeps_every_distinct_error_and_counts_its_repeats():
    errors = [
        "ERROR cannot open /etc/app.conf",
        "FATAL out of memory",
        "ERROR upstream returned 502",
        "ERROR upstream returned 403",
    ]
    lines = chats.log(0, 900).split("\n")
    for n, error in enumerate(errors):
        lines.insert(200 * n + 50, error)
    lines[300:300] = [f"12:00:{n:02} ERROR retry failed" for n in range(40)]
    result = extract("\n".join(lines), "log")

    assert all(error in result for error in errors)
    assert "(first of 900 similar lines)" in result
    assert result.count("retry failed") == 1
    assert "(first of 40 similar lines)" in result


def test_a_test_run_keeps_its_failures_and_tally():
    passed = [f"tests/test_a.py::test_{word}_{n} PASSED" for n in range(20) for word in chats.WORDS]
    failure = [
        "____ test_total ____",
        "    def test_total():",
        ">       assert total() == 3",
        "E       assert 4 == 3",
    ]
    end = ["FAILED tests/test_b.py::test_total - assert 4 == 3", "=== 1 failed, 300 passed in 2.10s ==="]
    text = "\n".join(passed[:150] + failure + passed[150:] + end)

    assert all(line in extract(text, "tests", 120) for line in (failure[3], *end))
    assert read_output(text, count).decisive.text == end[1]


@pytest.mark.parametrize(
    ("library", "own", "before", "after"),
    [
        (
            '  File "/env/site-packages/web/m{}.py", line 4, in run\n    return go()',
            '  File "app/pay.py", line 88, in charge\n    rate = rates[code]',
            "Traceback (most recent call last):",
            "KeyError: 'XAU'",
        ),
        (
            "    at run (/app/node_modules/web/m{}.js:4:1)",
            "    at charge (/app/pay.js:88:3)",
            "TypeError: rates is undefined",
            "",
        ),
        (
            "\tat java.base/java.util.M{}.run(M.java:4)",
            "\tat shop.Pay.charge(Pay.java:88)",
            "java.lang.IllegalStateException: no rate",
            "Caused by: java.io.IOException: gone",
        ),
    ],
)
def test_a_traceback_keeps_the_cause_and_the_users_frames(library, own, before, after):
    frames = [library.format(n) for n in range(60)]
    result = extract("\n".join([before, *frames[:30], own, *frames[30:], after]), "traceback", 90)

    assert all(part in result for part in (before, own, after))


def test_source_keeps_an_outline_and_exact_lines_under_the_files_own_numbers():
    lines = chats.source(0, 12).split("\n")
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 500))

    outline = extract(numbered, "source", 200, "a.py")
    assert all(line in outline for line in lines if line.startswith("def "))
    assert f"… file line 512:\n{lines[12]}" in outline
    assert "\n".join(lines).strip() in extract(numbered, "source", 5000, "a.py")


def test_a_diff_keeps_each_file_and_hunk_location():
    hunks = [f"@@ -{n}0,7 +{n}0,8 @@" for n in range(1, 5)]
    changes = "\n".join(f"{sign}    value = compute({n})" for n in range(9) for sign in " -+")
    text = "\n".join(
        f"diff --git a/{f} b/{f}\n" + "\n".join(f"{h}\n{changes}" for h in hunks) for f in ("x.py", "y.py")
    )
    result = extract(text, "diff", 220)

    assert all(result.count(hunk) == 2 for hunk in hunks)
    assert result.index("a/x.py") < result.index("a/y.py")


def test_json_becomes_a_table_that_keeps_errors_and_outliers():
    rows = [
        {"id": f"job_{n}", "region": "eu", "state": "done", "ms": 100 + n % 9, "error": None}
        for n in range(300)
    ]
    rows[120]["state"], rows[170]["ms"], rows[220]["error"] = "stuck", 90_000, "quota exceeded"
    result = extract(json.dumps({"request_id": "req_77", "jobs": rows}), "json", 150)

    assert "jobs (300 rows, all with region: eu): id | state | ms | error" in result
    assert all(
        text in result for text in ("req_77", "job_120 | stuck", "job_170 | done | 90000", "quota exceeded")
    )


def test_json_values_keep_their_spelling():
    result = extract(
        '{"price": 1.50, "big": 123456789012345678901234567890, "note": "a, b", "ok": "true"}', "json"
    )
    assert result == 'price: 1.50, big: 123456789012345678901234567890, note: "a, b", ok: "true"'


def test_a_table_keeps_its_header_and_odd_rows():
    rows = [f"pod-{n},{'CrashLoop' if n == 140 else 'Running'},{n % 3}" for n in range(300)]
    result = extract("\n".join(["name,status,restarts", *rows]), "table", 60)

    assert result.startswith("name,status,restarts")
    assert rows[140] in result


def test_search_hits_keep_every_file():
    hits = [f"src/{word}.py:{n}:    use(limit_{n})" for word in chats.WORDS[:6] for n in range(1, 40)]
    result = extract("\n".join(hits), "search", 130)
    assert all(f"src/{word}.py:1:" in result for word in chats.WORDS[:6])


def test_a_listing_keeps_every_folder():
    paths = [f"./{word}/file_{n}.txt" for word in chats.WORDS[:5] for n in range(50)]
    assert all(f"./{word}/" in extract("\n".join(paths), "listing", 90) for word in chats.WORDS[:5])


def test_a_web_page_keeps_its_text_without_markup_or_scripts():
    page = "<!DOCTYPE html><title>Rates &amp; fees</title><script>track()</script><p>See <a href='/vat'>VAT</a>.</p>"
    assert extract(page, "html") == "Rates & fees\nSee VAT (/vat)."


def test_prose_keeps_its_headings():
    filler = "\n\n".join(["The committee met again and agreed on very little of substance."] * 30)
    result = extract("\n\n".join(f"# Part {n}\n\n{filler}" for n in range(4)), "prose", 120)
    assert all(f"# Part {n}" in result for n in range(4))


def test_terminal_output_is_read_as_it_was_shown_even_inside_json():
    shown = "\x1b[32mfetching\x1b[0m\r\n 10%\r 50%\r100%\r\n\x1b[31merror: checksum mismatch\x1b[0m"
    wrapped = json.dumps({"output": shown, "exit_code": 7, "error": None})

    assert extract(wrapped, "log") == "fetching\n100%\nerror: checksum mismatch"
    assert read_output(wrapped, count).status == "exit 7"


@pytest.mark.parametrize("filler", ["x=1;", "数据处理完成"])
def test_one_huge_line_keeps_its_error(filler):
    reading = read_output(f"{filler * 5000} ERROR: bad magic {filler * 5000}", count)
    assert "ERROR: bad magic" in excerpt(reading, best(reading, 700))


@pytest.mark.parametrize(
    "text",
    [
        "0 errors, no warnings",
        "a\nb\nc\nexit code 1\nd\ne\nf",
        "def f():\n    raise ValueError('error')",
        "starting\nProcess exited with code 1\nrestarting\nready",
        "attempt 1\nexit code: 1\nattempt 2",
        "docs/a.md:3:<exit_code>2</exit_code>",
        "Failed: 0, Passed: 120",
        "error.py\nmain.py",
        "Error handling guide\n\nRetry twice.",
        "Error rate: 0.01%",
        "error: none",
    ],
)
def test_no_status_is_claimed_that_the_output_does_not_state(text):
    assert read_output(text, count).status == ""


def test_a_file_that_begins_with_an_error_was_still_read():
    view = Action("cat app.log", reads=("app.log",))
    assert not read_output("Error: disk full\nretrying", count, action=view).failed
    assert read_output("Error: cannot open app.log", count, action=view).failed


def test_a_verdict_gives_the_reason_when_the_failure_does_not():
    lines = ["FAIL: test_sum (Cart)", "AssertionError: 4 != 3", "Ran 2 tests in 0.1s", "FAILED (failures=1)"]
    reading = read_output("\n".join(lines), count)
    assert [reading.passages[index].text for index in sorted(reading.verdict)] == [*lines[:2], lines[3]]


def test_an_exit_code_is_found_in_a_preamble():
    preamble = "Chunk ID: 5f2a\nWall time: 0.1 seconds\nOriginal token count: 4\nProcess exited with code 2"
    reading = read_output(f"{preamble}\nOutput:\nno rule to make target", count)

    assert reading.status == "exit 2"
    assert [passage.text for passage in reading.passages] == ["no rule to make target"]


@pytest.mark.parametrize(
    ("failure", "tally", "after"),
    [
        ("--- FAIL: TestSum (0.00s)", "FAIL\tex.com/sum\t0.01s", "ok  \tex.com/web\t0.02s\n" * 80),
        (
            "test sum ... FAILED",
            "test result: FAILED. 3 passed; 1 failed",
            "test result: ok. 2 passed; 0 failed",
        ),
        ("  ● cart › sums", "Tests:       1 failed, 8 passed, 9 total", "Time:        1.2 s"),
        (
            "[ERROR]   CartTest.sums:12 expected: <3> but was: <4>",
            "[ERROR] Tests run: 9, Failures: 1, Errors: 0, Skipped: 0",
            "[ERROR] Re-run Maven using the -X switch to enable full debug logging.",
        ),
        ("rspec ./spec/cart_spec.rb:4 # Cart sums", "9 examples, 1 failure", ""),
        (
            "  Failed Shop.CartTests.Sums [3 ms]",
            "Failed!  - Failed:     1, Passed:     8, Skipped:     0, Total:     9",
            "Passed!  - Failed:     0, Passed:     4, Skipped:     0, Total:     4",
        ),
    ],
    ids=["go", "cargo", "jest", "maven", "rspec", "dotnet"],
)
def test_a_failed_run_is_judged_by_its_failure_whatever_passed_after_it(failure, tally, after):
    reading = read_output(f"starting\n{failure}\n{tally}\n{after}", count)

    assert reading.status == "tests failed"
    assert [reading.passages[index].text for index in sorted(reading.verdict)] == [failure, tally]


@pytest.mark.parametrize(
    "error",
    [
        "ERROR: 0 rows were written; disk is full",
        "error: null pointer in handler",
        "ERROR: step failed, 0 retries left",
        "[emerg] bind() to 0.0.0.0:80: address already in use",
        "E0312 10:00:00.1 kubelet.go:22] node lost",
        'Exception in thread "main" boom',
        '10.0.0.1 - - "GET /api HTTP/1.1" 500 512',
    ],
)
@pytest.mark.parametrize("lines", [600, 40_000], ids=["read", "skimmed"])
def test_an_error_is_found_in_the_middle_of_a_log(error, lines):
    routine = [f"{a} {b} finished with 0 failed" for a in chats.WORDS for b in chats.WORDS]
    half = [routine[n % len(routine)] for n in range(lines // 2)]

    assert f"… {len(half) + 1}:\n{error}\n…" in extract("\n".join([*half, error, *half]), "log", 45)


@pytest.mark.parametrize(
    ("line", "usual", "odd"),
    [
        ('10.0.0.{n} - - "GET /api HTTP/1.1" {} 512', "200", "404"),
        ("worker.py:{n}: {}", "INFO handled", "ERROR disk full"),
        ('{{"ts": {n}, "level": "{}"}}', "info", "error"),
    ],
)
def test_an_odd_line_is_not_folded_under_the_usual_ones(line, usual, odd):
    lines = [line.format(odd if n == 100 else usual, n=n) for n in range(200)]
    result = extract("\n".join(lines), "log", 160)

    assert lines[100] in result
    assert "(first of 199 similar lines)" in result


def test_a_skimmed_output_admits_what_was_not_read():
    reading = read_output("tick 1\n" * 50_000 + "done", count)

    assert reading.line_count == reading.passages[-1].last == 50_001
    assert "(first of at least " in reading.passages[0].text


def test_a_skimmed_line_keeps_its_error_and_marks_the_gaps():
    reading = read_output(f"{'x=1;' * 200_000} ERROR: bad magic {'x=1;' * 200_000}", count)
    error = next(passage for passage in reading.passages if "ERROR: bad magic" in passage.text)

    assert not error.follows
    assert not reading.passages[error.index + 1].follows


def test_json_tells_a_number_from_a_string_of_digits():
    result = extract(json.dumps([{"id": 7, "zip": "1"}, {"id": 8, "zip": 1}]), "json")
    assert result == 'list (2 rows): id | zip\n  7 | "1"\n  8 | 1'


@pytest.mark.parametrize("row", ["{}\tacme ltd", "{}|acme ltd", "{}\t\tacme"])
def test_a_column_of_ids_is_not_taken_for_line_numbers(row):
    rows = [row.format(n) for n in range(1000, 1003)]
    reading = read_output("\n".join(rows), count)
    assert excerpt(reading, range(len(reading.passages))).split("\n") == rows


def test_the_fields_beside_a_wrapped_text_are_kept():
    wrapped = {"id": "DOC-9", "errors": ["partial"], "next_page": "abc", "content": chats.source(1, 90)}
    assert extract(json.dumps(wrapped), "source", 60).startswith(
        "id: DOC-9, errors: [partial], next_page: abc"
    )


def test_a_web_page_with_unclosed_tags_keeps_its_text():
    assert extract("<html><body><p>Rates</p>" + "<a " * 100_000, "html", 10).startswith("Rates")


fragments = st.sampled_from(
    ["\n", "\r", " ", "\t", "{", "}", "[", "]", '"a":', ",", "1", "<html>", "<![x", "```", "@@ -1 +1 @@", "+", "|",
     "ERROR ", '  File "a", line 1', "     1\tx", "\x1b[", "\ud800", "语", "x" * 700, "<system-reminder>"]
)  # fmt: skip


@settings(max_examples=150)
@given(st.lists(fragments, max_size=40).map("".join), st.sampled_from([None, *KINDS]))
def test_any_text_can_be_read_as_any_kind(text, kind):
    reading = read_output(text, count, kind)
    everything = excerpt(reading, range(len(reading.passages)))

    assert all(passage.text in everything and 1 <= passage.noise <= 8 for passage in reading.passages)
    assert all(passage.last <= reading.line_count for passage in reading.passages)
