"""Draws docs/performance.svg from the first table of docs/performance.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
_LEFT, _WIDTH, _ROW = 250, 440, 26
_FONT = 'font-family="sans-serif" font-size="13"'
_DASHES = 'stroke="#e8a33d" stroke-width="2" stroke-dasharray="4"'


def main() -> None:
    table = (DOCS / "performance.md").read_text().split("| Geometric mean")[0]
    rows = [(name, float(ratio)) for name, ratio in re.findall(r"^\| (.+?) \|.*\*\*([\d.]+)×", table, re.M)]
    unit, height = _WIDTH / max(ratio for _, ratio in rows), _ROW * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 {height}" {_FONT}>',
        f'<rect width="750" height="{height}" fill="white"/>',
        f'<text x="{_LEFT}" y="22">Speed of a warm fit, where the fastest peer (dashed) is 1×</text>',
    ]
    for place, (name, ratio) in enumerate(rows, 2):
        y, length = place * _ROW, round(ratio * unit)
        parts += [
            f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LEFT}" y="{y - 14}" width="{length}" height="18" fill="#1c5fb8"/>',
            f'<text x="{_LEFT + max(length, round(unit)) + 6}" y="{y}">{ratio}×</text>',
        ]
    parts.append(f'<path d="M{_LEFT + round(unit)} 32V{height - 16}" {_DASHES}/>')
    (DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
