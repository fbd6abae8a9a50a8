"""The HTML report, the pictures and the public functions. One run of a real browser serves the SVG and the report."""

import json
import re
import subprocess
from html import escape, unescape
from xml.etree import ElementTree

import pytest

import sysprof
from sysprof import export
from sysprof.analysis.diagnosis.explain import diagnose
from sysprof.export import svg
from tests.support.needs import need_program
from tests.support.tiny_trace import MS, tiny_trace

SVG = "{http://www.w3.org/2000/svg}"
ODD = "</text>]]></iframe>'\"><script>top.document.title='ran'</script><img src=x>&amp;\x1b[2J"
ODD_AS_TEXT = ODD.replace("\x1b", "\\x1b")


@pytest.fixture
def trace():
    stacks = [(["hot"], 6), (["hot", "read"], 2), (["sort"], 1), (["sort", ODD], 1)]
    nap = {"state": "sleeping", "reason": "sleep", "stack": ["nap", ODD]}
    return tiny_trace(
        samples=[{"stack": stack, "count": count} for stack, count in stacks],
        thread_states=[
            {"start_ns": 0, "duration_ns": 10 * MS, "state": "running"},
            {"start_ns": 10 * MS, "duration_ns": 290 * MS, **nap},
        ],
        processes=[{"pid": 1, "process": ODD, "role": "command", "start_ns": 0, "end_ns": 300 * MS}],
        regions=[{"start_ns": 0, "duration_ns": 150 * MS, "kind": "activity", "name": ODD}],
        problems=[{"code": "lost_events", "count": 3, "message": ODD}],
    )


BROWSING = """<!doctype html><title>calm</title><pre></pre>
<iframe src="graph.svg" width="1000" height="400"></iframe><iframe src="report.html" width="1200"></iframe><script>
function use(page) {
  const width = (name) => page.document.querySelector(`[data-name="${name}"] rect`).getBoundingClientRect().width;
  const widths = () => ["hot", "read", "sort"].map((name) => Math.round(100 * width(name) / width("[all]")));
  const press = (key) => page.dispatchEvent(new KeyboardEvent("keydown", { key }));
  const seen = { start: widths() };
  page.document.querySelector('[data-name="hot"] rect').dispatchEvent(new MouseEvent("click", { bubbles: true }));
  seen.zoomed = widths();
  press("Escape");
  seen.reset = widths();
  seen.found = ["O", "^(read|sort)$", "[2J"].map((answer) => {
    page.prompt = () => answer;
    press("/");
    return page.document.getElementById("search").textContent.split(": ")[1];
  });
  return seen;
}
onload = () => {
  const report = frames[1].document;
  const seen = { graphs: [use(frames[0]), use(frames[1][0])], title: document.title, text: report.body.innerText };
  seen.strays = report.querySelectorAll("script, img").length;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


def test_flame_graphs_zoom_and_search_in_a_real_browser_and_names_stay_text(trace, tmp_path):
    export.write(trace, tmp_path / "graph.svg")
    export.write(trace, tmp_path / "sealed.html", title=ODD)
    # The test has to reach into the frames.
    report = (tmp_path / "sealed.html").read_text("utf-8").replace('sandbox="', 'sandbox="allow-same-origin ')
    (tmp_path / "report.html").write_text(report, "utf-8")
    (tmp_path / "page.html").write_text(BROWSING, "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    options += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = [need_program("chromium"), *options, (tmp_path / "page.html").as_uri()]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout
    seen = json.loads(unescape(re.search("<pre>(.*)</pre>", page)[1]))
    widths = {"start": [80, 20, 20], "zoomed": [100, 25, 0], "reset": [80, 20, 20]}
    assert seen["graphs"][0] == seen["graphs"][1] and widths.items() <= seen["graphs"][0].items()
    assert seen["graphs"][0]["found"][1] == "40.0% (/)" and seen["graphs"][0]["found"][::2] == ["100.0% (/)"] * 2
    assert (seen["title"], seen["strays"]) == ("calm", 0)
    assert f"lost_events (3): {ODD_AS_TEXT}" in seen["text"]


def test_the_report_has_every_part_and_refers_to_nothing_outside(trace, tmp_path):
    export.write(trace, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Where the time went", "Why it was slow", "The critical path", "Timeline", "Flame graph: CPU",
        "Flame graph: off-CPU", "Top processes", "Top functions", "Top modules", "Top waits", "Problems in the data",
    ]  # fmt: skip
    assert escape(diagnose(trace).headline) in page
    assert re.search(r'>6.00 ms</td><td class="figure">60.0% .*>80.0%</td><td class="name">hot<', page)
    assert set(re.findall(r"\w+://[^\"]+", page)) == {"http://www.w3.org/2000/svg"}


def test_a_picture_stays_small_whatever_the_names(monkeypatch):
    monkeypatch.setattr(svg, "_SMALL_BYTES", 50_000)
    trace = tiny_trace(samples=[{"stack": [f"f{number}" + "<" * 5000]} for number in range(100)])
    picture = export.flame_graph(trace)
    assert len(picture._repr_html_()) <= 50_000 and 'data-whole="0"' in picture.svg and '"f0&lt;' in picture.svg


def test_an_inverted_flame_graph_begins_with_the_leaves(trace):
    boxes = ElementTree.fromstring(export.flame_graph(trace, inverted=True)._repr_svg_()).findall(f"{SVG}g/{SVG}g")
    outermost = {box.get("data-name") for box in boxes if box.get("data-box").startswith("1 ")}
    assert outermost == {"hot", "read", "sort", ODD_AS_TEXT}


def test_the_timeline_draws_each_state_for_its_time(trace):
    picture = ElementTree.fromstring(export.timeline(trace).svg)
    texts = [element.text for element in picture.iter(f"{SVG}text")]
    assert texts[:3] == ["0s", "0.05s", "0.1s"] and "regions: activity" in texts
    *_, running = (path.get("d") for path in picture.iter(f"{SVG}path"))
    # 10 ms of 300 are 30 px of 900, at the lane's full height of 16 px.
    bottom_px, top_px, width_px = map(int, re.match(r"M\d+ (\d+)V(\d+)h(\d+)V", running).groups())
    assert (bottom_px - top_px, width_px) == (16, 30)
    assert "app (1)" in export.timeline(tiny_trace(samples=[{"stack": "a", "count": 5}])).svg
    with pytest.raises(sysprof.Error, match="Nothing to draw"):
        export.timeline(tiny_trace())


def test_write_goes_by_the_ending_and_replaces_nothing_unasked(trace, tmp_path):
    path = tmp_path / "cpu.speedscope.json"
    export.write(trace, path)
    assert "profiles" in json.loads(path.read_text("utf-8"))
    with pytest.raises(sysprof.Error, match="exists"):
        export.write(trace, path, "folded")
    export.write(trace.filter_stacks(focus="read"), path, "folded", force=True)
    assert path.read_text("utf-8").endswith(";hot;read 2\n")
    with pytest.raises(sysprof.Error, match="Give format="):
        export.write(trace, tmp_path / "cpu.txt")
    assert list(tmp_path.iterdir()) == [path]
