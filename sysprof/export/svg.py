"""A flame graph as one SVG file. It is a whole picture without its script, which adds zoom and search."""

import colorsys
import zlib
from html import escape
from importlib.resources import files
from typing import Any, BinaryIO

from sysprof import text
from sysprof.analysis.profile.flames import flame
from sysprof.analysis.profile.stack_profile import figure_columns, profile_of
from sysprof.export.request import Request

# svg_zoom.js lays the boxes out again with the same measures, which it reads from the root element.
_WIDTH_PX, _ROW_PX, _TOP_PX, _CHARACTER_PX = 1200, 17, 56, 7.3
_LEAST_SHARE = 1 / 20_000
_MOST_BOXES = 40_000

_STYLE = """
text { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #1c1c1c; white-space: pre }
#heading { font-size: 15px; font-weight: bold }
#details { fill: #555 }
#boxes g, .button { cursor: pointer }
#boxes rect { stroke: #fff; stroke-width: 0.5 }
#boxes text { pointer-events: none }
#boxes g:hover rect { stroke: #000; stroke-width: 1 }
#boxes .above rect { opacity: 0.45 }
#boxes .match rect { fill: #c77dff }
.button { fill: #0b57d0; text-anchor: end }
.hidden { display: none }
"""


def write(request: Request, file: BinaryIO) -> str:
    request.check_not_empty()
    profile = profile_of(request.view, request.measure, inlined=request.inlined, by_process=True)
    boxes = flame(profile, inverted=False, under=(), min_share=_LEAST_SHARE, search=None).widest(_MOST_BOXES)
    rows = boxes.names().with_columns(
        *figure_columns("total", profile.totals(boxes.nodes), profile.whole), *boxes.layout()
    )
    is_whole = boxes.are_all
    height_px = _TOP_PX + (int(rows["depth"].to_numpy().max()) + 2) * _ROW_PX
    heading = _xml(f"{request.title}: {request.subject}")
    script = files(__package__).joinpath("svg_zoom.js").read_text("utf-8")
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH_PX}" height="{height_px}" '
        f'data-character-px="{_CHARACTER_PX}" data-whole="{int(is_whole)}">',
        f"<title>{heading}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text id="heading" x="8" y="22">{heading}</text>',
        f'<text id="details" x="8" y="44">{_xml(_figures(rows.row(0, named=True), request))}</text>',
        '<text id="reset" class="button hidden" x="100%" dx="-8" y="22">Reset zoom (Esc)</text>',
        '<text id="search" class="button hidden" x="100%" dx="-8" y="44">Search (/)</text>',
        '<g id="boxes">',
        *(_box(row, request) for row in rows.iter_rows(named=True)),
        f"</g><script><![CDATA[\n{script}]]></script></svg>\n",
    ]
    file.write("\n".join(lines).encode())
    return text.counted(rows.height, "box", "boxes") + ("" if is_whole else ", without the narrowest")


def _box(row: dict[str, Any], request: Request) -> str:
    name, module = text.printable(row["function"]), row["module"]
    left, width, top_px = row["offset_share"], row["total_share"], _TOP_PX + row["depth"] * _ROW_PX
    place = f" in {text.printable(module)}" if module else ""
    tip = f"{name}{' (inlined)' * row['inlined']}{place}: {_figures(row, request)}"
    return (
        f'<g data-name="{_xml(name)}" data-box="{row["depth"]} {left:.10g} {width:.10g}"><title>{_xml(tip)}</title>'
        f'<rect x="{left:.4%}" y="{top_px}" width="{width:.4%}" height="{_ROW_PX}" fill="{_colour(row, request)}"/>'
        f'<text x="{left:.4%}" dx="3" y="{top_px + _ROW_PX - 5}">{_xml(_fitted(name, width * _WIDTH_PX))}</text></g>'
    )


def _figures(row: dict[str, Any], request: Request) -> str:
    figures = [text.percent(row["total_share"])]
    if row["total_ns"] is not None:
        figures.append(text.duration(row["total_ns"]))
    if count := row["total_weight" if request.measure.of == "page_faults" else "total_samples"]:
        figures.append(text.counted(count, request.noun))
    return ", ".join(figures)


def _fitted(name: str, width_px: float) -> str:
    room = int((width_px - 4) / _CHARACTER_PX)
    return name if len(name) <= room else name[: room - 1] + "…" if room >= 3 else ""


def _colour(row: dict[str, Any], request: Request) -> str:
    """Warm on the CPU and cool off it, with a hue of its own for the kernel. Grey is not code."""
    if row["module"] is None:
        return "#d5d8dc"
    spread = zlib.crc32(row["function"].encode())
    user_degrees, kernel_degrees = (195, 150) if request.measure.of == "off_cpu" else (5, 42)
    degrees = kernel_degrees + spread % 12 if row["kernel"] else user_degrees + spread % 26
    red, green, blue = colorsys.hls_to_rgb(degrees / 360, 0.66 + (spread >> 8) % 12 / 100, 0.85)
    return f"#{round(red * 255):02x}{round(green * 255):02x}{round(blue * 255):02x}"


def _xml(printable_text: str) -> str:
    """XML has no way to write these two characters, which `printable` lets through."""
    return escape(printable_text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
