"""The README's picture: a real run of `nodeready check` on a stock Debian 13 guest."""

import html
import re

from lab import guest, machines, nodeready, session
from lab.cache import REPOSITORY
from lab.commands import LabError

FILE = REPOSITORY / "docs/report.svg"
# The verdict and the first findings are shown, and then the totals and the next steps.
FIRST_PARAGRAPHS, LAST_PARAGRAPHS = 5, 2

FONT_SIZE, CELL_WIDTH, LINE_HEIGHT, MARGIN = 14, 8.4, 19, 16
# A class for each SGR code that a report uses.
STYLE = f"""
text {{ font: {FONT_SIZE}px ui-monospace, Menlo, Consolas, monospace; fill: #e6edf3 }}
.s1 {{ font-weight: bold }} .s2 {{ fill: #9198a1 }} .s31 {{ fill: #ff7b72 }}
.s32 {{ fill: #56d364 }} .s33 {{ fill: #e3b341 }} .s36 {{ fill: #56d4dd }}
"""
SGR = re.compile(r"\x1b\[([\d;]*)m")


def take() -> None:
    nodeready.binary()
    with session.running():
        session.fresh_guest("trixie")
        nodeready.push()
        done = guest.attempt("nodeready", "check", "--color", "always")
    if done.returncode != 1:
        raise LabError(f"check exited {done.returncode}, not 1\n{done.stderr}")
    prompt = f"\x1b[2m{machines.FIRST.hostname}#\x1b[0m nodeready check"
    FILE.write_text(svg(f"{prompt}\n{shortened(done.stdout)}"))
    print(FILE)


def shortened(report: str) -> str:
    paragraphs = report.strip().split("\n\n")
    if len(paragraphs) > FIRST_PARAGRAPHS + LAST_PARAGRAPHS:
        paragraphs[FIRST_PARAGRAPHS:-LAST_PARAGRAPHS] = ["…"]
    return "\n\n".join(paragraphs)


def svg(text: str) -> str:
    """A terminal that shows this text, in the reader's own monospace font."""
    lines = text.splitlines()
    width = round(max(len(SGR.sub("", line)) for line in lines) * CELL_WIDTH) + 2 * MARGIN
    height = len(lines) * LINE_HEIGHT + 2 * MARGIN
    rows = [
        f'<text x="{MARGIN}" y="{MARGIN + FONT_SIZE + row * LINE_HEIGHT}" xml:space="preserve">'
        f"{_spans(line)}</text>\n"
        for row, line in enumerate(lines)
        if line
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">\n<style>{STYLE}</style>\n'
        f'<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )


def _spans(line: str) -> str:
    """A report resets its colours before the end of each line."""
    plain, *parts = SGR.split(line)
    spans = [html.escape(plain)]
    classes: list[str] = []
    for codes, text in zip(parts[::2], parts[1::2], strict=True):
        for code in codes.split(";"):
            classes = [] if code in ("", "0") else [*classes, f"s{code}"]
        escaped = html.escape(text)
        styled = f'<tspan class="{" ".join(classes)}">{escaped}</tspan>'
        spans.append(styled if classes and text else escaped)
    return "".join(spans)
