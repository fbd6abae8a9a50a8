"""A flame graph as one SVG file. It is a whole picture without its script, which adds zoom and search."""

import colorsys
import zlib
from importlib.resources import files
from typing import Any, BinaryIO

from sysprof import text
from sysprof.analysis.profile.flames import Boxes, flame
from sysprof.analysis.profile.stack_profile import figure_columns, profile_of
from sysprof.export.picture import Picture, as_text
from sysprof.export.request import Request
from sysprof.short_names import shortened
from sysprof.trace.frame_names import is_python

# svg_zoom.js lays the boxes out again with the same measures, which it reads from the root element.
_WIDTH_PX, _ROW_PX, _TOP_PX, _CHARACTER_PX = 1200, 17, 56, 7.3
_LEAST_SHARE = 1 / 20_000
_MOST_BOXES = 40_000
_SMALL_LEAST_SHARE, _SMALL_MOST_BOXES, _SMALL_NAME_CHARACTERS, _SMALL_BYTES = 1 / 5000, 4000, 300, 1_000_000
_PYTHON_DEGREES = 80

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
    boxes = _boxes(request, inverted=False, least_share=_LEAST_SHARE).widest(_MOST_BOXES)
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{_picture(request, boxes, None).svg}\n'.encode())
    return text.counted(len(boxes.nodes), "box", "boxes") + ("" if boxes.are_all else ", without the narrowest")


def small_flame_graph(request: Request, *, inverted: bool = False) -> Picture:
    """For a notebook or a report: as many of the widest boxes as fit in about a megabyte."""
    boxes = _boxes(request, inverted=inverted, least_share=_SMALL_LEAST_SHARE).widest(_SMALL_MOST_BOXES)
    while len((picture := _picture(request, boxes, _SMALL_NAME_CHARACTERS))._repr_html_().encode()) > _SMALL_BYTES:
        boxes = boxes.widest(len(boxes.nodes) * 2 // 3)
    return picture


def _boxes(request: Request, *, inverted: bool, least_share: float) -> Boxes:
    request.check_not_empty()
    profile = profile_of(request.view, request.measure, inlined=request.inlined, by_process=True)
    return flame(profile, inverted=inverted, under=(), min_share=least_share, search=None)


def _picture(request: Request, boxes: Boxes, name_characters: int | None) -> Picture:
    totals = figure_columns("total", boxes.profile.totals(boxes.nodes), boxes.profile.whole)
    rows = boxes.names().with_columns(*totals, *boxes.layout(), python=is_python(request.view.store))
    height_px = _TOP_PX + (int(rows["depth"].to_numpy().max()) + 2) * _ROW_PX
    title = f"{request.title}: {request.subject}"
    heading, script = as_text(title, name_characters), files(__package__).joinpath("svg_zoom.js").read_text("utf-8")
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH_PX}" height="{height_px}" '
        f'data-character-px="{_CHARACTER_PX}" data-whole="{int(boxes.are_all)}">',
        f"<title>{heading}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text id="heading" x="8" y="22">{heading}</text>',
        f'<text id="details" x="8" y="44">{_figures(rows.row(0, named=True), request)}</text>',
        '<text id="reset" class="button hidden" x="100%" dx="-8" y="22">Reset zoom (Esc)</text>',
        '<text id="search" class="button hidden" x="100%" dx="-8" y="44">Search (/)</text>',
        '<g id="boxes">',
        *(_box(row, request, name_characters) for row in rows.iter_rows(named=True)),
        f"</g><script><![CDATA[\n{script}]]></script></svg>",
    ]
    return Picture(title[:name_characters], "\n".join(lines), height_px)


def _box(row: dict[str, Any], request: Request, name_characters: int | None) -> str:
    name = as_text(row["function"], name_characters)
    left, width, top_px = row["offset_share"], row["total_share"], _TOP_PX + row["depth"] * _ROW_PX
    inlined = " (inlined)" if row["inlined"] else ""
    place = f" in {as_text(row['module'], name_characters)}" if row["module"] else ""
    room = int((width * _WIDTH_PX - 4) / _CHARACTER_PX)
    label = as_text(shortened(text.printable(row["function"]), room), room) if room >= 3 else ""
    return (
        f'<g data-name="{name}" data-box="{row["depth"]} {left:.10g} {width:.10g}">'
        f"<title>{name}{inlined}{place}: {_figures(row, request)}</title>"
        f'<rect x="{left:.4%}" y="{top_px}" width="{width:.4%}" height="{_ROW_PX}" fill="{_colour(row, request)}"/>'
        f'<text x="{left:.4%}" dx="3" y="{top_px + _ROW_PX - 5}">{label}</text></g>'
    )


def _figures(row: dict[str, Any], request: Request) -> str:
    meanings, figures = request.measure.kind.figures, [text.percent(row["total_share"])]
    if row["total_ns"] is not None:
        figures.append(text.duration(row["total_ns"]))
    if "weight" in meanings and meanings["weight"].unit == "bytes":
        figures.append(text.size(row["total_weight"]))
    if count := row["total_samples" if "samples" in meanings else "total_weight"]:
        figures.append(text.counted(count, request.noun))
    return ", ".join(figures)


def _colour(row: dict[str, Any], request: Request) -> str:
    """Warm on the CPU and cool off it, with hues of their own for the kernel and for Python. Grey is not code."""
    if row["module"] is None:
        return "#d5d8dc"
    spread = zlib.crc32(row["function"].encode())
    user_degrees, kernel_degrees = (195, 150) if request.measure.of == "off_cpu" else (5, 42)
    degrees = kernel_degrees + spread % 12 if row["kernel"] else user_degrees + spread % 26
    if row["python"]:
        degrees = _PYTHON_DEGREES + spread % 20
    red, green, blue = colorsys.hls_to_rgb(
        degrees / 360, 0.66 + (spread >> 8) % 12 / 100, 0.5 if row["python"] else 0.85
    )
    return f"#{round(red * 255):02x}{round(green * 255):02x}{round(blue * 255):02x}"
