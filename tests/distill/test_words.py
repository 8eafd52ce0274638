import pytest

from graticule.distill.words import is_incidental, names, quotable_lines


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("see .claude/settings.json, /etc/skel", [".claude/settings.json", "/etc/skel"]),
        ("'~/.ssh/id_rsa' ../lib/a.py @scope/pkg", ["~/.ssh/id_rsa", "../lib/a.py", "@scope/pkg"]),
        ("order #W123456 in #00afd7", ["#W123456", "#00afd7"]),
        ("sed s/old_name/new_name/", []),
        ("load().save_all()", ["save_all"]),
        (r'"x = 1\n\nplt.savefig(out_path)"', ["plt.savefig", "out_path"]),
        (r"C:\temp\new_file.txt", [r"C:\temp\new_file.txt"]),
        (r"src\new_file.txt", []),
        ("______ 12.5MB", []),
    ],
)
def test_a_name_is_spelled_as_in_the_text(text, found):
    assert list(names(text)) == found


def test_versions_quantities_and_pieces_of_keys_are_incidental():
    clutter = ["2.39.3-9ubuntu6.5", "0.85em", "0123456789", "163-165", "VQY1LXa0RyUOyF4Fy80oz7RsAq"]
    useful = ["getUserById", "HAT249", "10.0.0.12", "2024-05-19", "8544743", "9fceb02", "src/v2/api.py"]

    assert list(filter(is_incidental, clutter + useful)) == clutter


def test_a_line_is_recognised_when_quoted_with_its_number():
    line = "return compute(total, rate)"
    assert quotable_lines(f"  41\t    {line}\n41:{line}\n`{line}`") == (line,) * 3
