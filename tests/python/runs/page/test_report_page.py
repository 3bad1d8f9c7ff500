"""`hybridlog report --html`, as a browser sees it."""

import itertools
import json
import re
from html import unescape

import harness
import pytest
from run_files import TIMEOUT, Writer, hybridlog, in_collective, stacks, started
from simulator.slow_jobs import SlowJob

MARKUP = '</title></svg></td><script>document.title="x"</script><img src=x><b>&amp;'

# The page allows no script, so a second page holds it in a frame and takes its measures.
INSPECTOR = """<iframe src="report.html" width="1200" height="900" onload='
  const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
  const fill = (element) => this.contentWindow.getComputedStyle(element).fill;
  const left = (element) => element.getBoundingClientRect().left;
  const width = (element) => element?.getBBox().width;
  document.querySelector("pre").textContent = JSON.stringify({
    headline: page.querySelector("h1").textContent,
    foreign: all("script, img, link, [src], [href], td b, .stack b, [onclick]").length,
    lanes: all(".lane").map((lane) => ({
      top: lane.getBoundingClientRect().top,
      shaded: fill(lane.querySelector("rect")) != "none",
      marks: [...lane.querySelectorAll(".mark, .end")].sort((a, b) => left(a) - left(b))
        .map((mark) => [mark.classList[mark.classList.length - 1], mark.textContent]),
      label: lane.querySelector("text").firstChild.data,
      state: lane.querySelector(".state").textContent,
      idle: lane.querySelector(".idle")?.textContent,
      memory: lane.querySelector(".gauge text")?.textContent,
      share: width(lane.querySelector(".own")) / width(lane.querySelector(".allowed")),
    })),
    pinned: all(".pinned").map((lane) => lane.dataset.rank),
    charts: Object.fromEntries(all(".chart").map((chart) => [chart.id, {
      caption: chart.querySelector(".caption").textContent,
      limit: chart.querySelector(".limit")?.getBBox().y,
      lines: [...chart.querySelectorAll(".line")].map((line) => {
        const end = line.getPointAtLength(line.getTotalLength());
        return {ranks: line.textContent, suspected: line.matches(".first-failure"), y: end.y};
      }),
    }])),
    stacks: all(".stack").map((stack) => ({
      top: stack.getBoundingClientRect().top,
      suspected: stack.matches(".first-failure"),
      shown: stack.innerText.split("\\n").filter(Boolean),
      own: [...stack.querySelectorAll(".own")].map((frame) => frame.textContent),
      all: stack.textContent,
    })),
    lines: all("#lines td:last-child").map((cell) => cell.textContent),
    highlighted: all("#lines .first-failure").map((row) => row.textContent),
  })'></iframe><pre></pre>"""


def inspect_in_chromium(folder):
    (folder / "inspector.html").write_text(INSPECTOR)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]
    flags += ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    flags += [f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    page = (folder / "inspector.html").as_uri()
    dom = harness.run([harness.require_program("chromium"), *flags, page]).stdout
    return json.loads(unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))


@pytest.mark.extended
def test_the_page_draws_each_rank_and_the_first_failure(tmp_path):
    logs = tmp_path / "logs"
    started(logs, 5, seconds=-100, first_pid=50)[0].log(-90, "an earlier job", "ERROR")
    ranks = started(logs)
    ranks[1].log(2, MARKUP, "WARNING")
    ranks[2].log(5, MARKUP, step=41).signal(35.2)
    for rank in (0, 1, 3):
        for n in range(40):
            ranks[rank].log(6 + n / 10, f"waiting {n}")
        ranks[rank].raises(35, TIMEOUT)
    result = hybridlog("report", logs, "--html", tmp_path / "report.html")
    assert result == hybridlog("report", logs)

    page = inspect_in_chromium(tmp_path)
    assert page["headline"] == result.headline
    assert page["foreign"] == 0
    lanes = page["lanes"]
    assert [lane["shaded"] for lane in lanes] == [False, False, True, False]
    assert sorted({lane["top"] for lane in lanes}) == [lane["top"] for lane in lanes]
    assert [kind for kind, _ in lanes[0]["marks"]] == ["error", "end"]
    assert [kind for kind, _ in lanes[1]["marks"]] == ["warning", "error", "end"]
    assert MARKUP in lanes[1]["marks"][0][1]
    (highlighted,) = page["highlighted"]
    assert MARKUP in highlighted
    lines = "\n".join(page["lines"])
    assert re.search("forward.*<script>.*waiting 0", lines, re.DOTALL)
    assert "an earlier job" not in lines


def hang(folder, count, stalled, function="read_shard"):
    """A job on another machine, one of whose ranks has leaked and then kept the rest waiting."""
    torch = "/venv/lib/python3.12/site-packages/torch/distributed"
    waiting = [[f"{torch}/distributed_c10d.py", 2935, "all_reduce"]]
    waiting += [[f"{torch}/c10d_logger.py", 81, "wrapper"], ["/job/train.py", 40, "main"]]
    stuck = [['/job/" onclick="x/data.py', 31, function], ["/job/train.py", 38, "main"]]
    ranks = [Writer(folder, rank, count).start(version=2) for rank in range(count)]
    for number, rank in enumerate(ranks):
        is_stalled = number == stalled
        for step in (1, 12 if is_stalled else 13):
            memory = 6 * 10**9 if is_stalled and step > 1 else 2 * 10**9
            event = {"event": "progress", "idle": 0, "memory": memory, "memory_limit": 8 * 10**9}
            rank.log(step, "progress", logger="hybridlog", step=step, hybridlog=event)
        thread = {"main": True, "python": stuck if is_stalled else waiting}
        rank.event(step + 60, "stall", idle=60, threads=[thread], libraries=[])
    return ranks


def page_of(folder):
    result = hybridlog("report", folder / "logs", "--html", folder / "report.html")
    page = inspect_in_chromium(folder)
    assert page["headline"] == result.headline
    return page


@pytest.mark.extended
def test_the_page_of_a_job_that_hangs_has_its_stacks_step_and_memory(tmp_path):
    hang(tmp_path / "logs", 4, stalled=2, function=MARKUP)
    page = page_of(tmp_path)
    assert page["foreign"] == 0
    assert page["lines"] == [line for line in page["lines"] if "start" in line]

    stalled, waiting = page["stacks"]
    assert (stalled["suspected"], waiting["suspected"]) == (True, False)
    assert stalled["shown"] == ["rank 2 in MainThread", f"data.py:31 {MARKUP}", "train.py:38 main"]
    called = "distributed_c10d.py:2935 all_reduce"
    assert waiting["shown"][0] == "ranks 0-1,3 in MainThread"
    assert waiting["shown"][1:] == [f"{called} and 1 more", *waiting["own"]]
    assert "c10d_logger.py:81 wrapper" in waiting["all"]

    healthy, _, leaking, _ = page["lanes"]
    assert (healthy["state"], leaking["state"]) == ("waits in all_reduce", "makes no progress")
    assert (healthy["shaded"], leaking["shaded"]) == (False, True)
    assert leaking["idle"] == "no progress for 60 s"
    assert (healthy["memory"], healthy["share"]) == ("2.0 GB of 8.0 GB", 0.25)
    assert (leaking["memory"], leaking["share"]) == ("6.0 GB of 8.0 GB", 0.75)

    step, memory = page["charts"]["step"], page["charts"]["memory"]
    assert step["caption"] == "last step 12 to 13"
    others, behind = step["lines"]
    assert (others["ranks"], behind["ranks"], behind["suspected"]) == (
        "ranks 0-1,3",
        "rank 2",
        True,
    )
    assert others["y"] < behind["y"]
    others, above = memory["lines"]
    assert memory["limit"] < above["y"] < others["y"]


@pytest.mark.extended
def test_a_large_jobs_suspect_and_stacks_are_on_the_first_screen(tmp_path):
    hang(tmp_path / "logs", 1024, stalled=700)
    page = page_of(tmp_path)
    assert [(lane["label"], lane["shaded"]) for lane in page["lanes"]] == [
        ("rank 700", True),
        ("1,023 ranks", False),
    ]
    headings = [stack["shown"][0] for stack in page["stacks"]]
    assert headings == ["rank 700 in MainThread", "ranks 0-699,701-1023 (1,023) in MainThread"]
    assert all(stack["top"] < 800 for stack in page["stacks"])


@pytest.mark.extended
def test_the_suspect_stays_in_view_while_the_lanes_scroll(tmp_path):
    hang(tmp_path / "logs", 64, stalled=50)
    page = page_of(tmp_path)
    assert (len(page["lanes"]), page["pinned"]) == (64, ["50"])


def body_of(folder, *arguments):
    hybridlog("report", folder, "--html", folder / "page.html", *arguments)
    return (folder / "page.html").read_text().partition("<body>")[2]


def test_odd_ranks_of_a_large_job_have_their_own_lanes_and_lines_have_all_ranks(tmp_path):
    ranks = started(tmp_path, 600)
    ranks[17].log(2, "disk is slow", "WARNING")
    ranks[300].log(2, "forward", step=42)
    ranks[599].progress(2, memory=9 * 10**9)
    for rank in ranks[:599]:
        rank.progress(2)
    ranks.pop(5).path.unlink()
    for rank in ranks:
        rank.log(3, "tick").log(3.5, "tick").end(4)
    body = body_of(tmp_path)
    labels = re.findall(r'<text x="6" y="4">([^<]*)', body)
    assert sorted(labels) == ["596 ranks", "rank 17", "rank 300", "rank 5", "rank 599"]
    assert re.findall(r"<td>([-,\d]+)</td><td>INFO[^<]*tick<", body) == ["0-4,6-599"] * 2
    assert "last 1.0 GB to 9.0 GB" in body


def test_the_page_stays_small_when_no_two_ranks_are_alike(tmp_path):
    for number, rank in enumerate(started(tmp_path, 600)):
        rank.log(2, f"odd {number}", "WARNING", step=number).end(3)
    body = body_of(tmp_path)
    assert body.count('<g class="lane') == 16
    assert "The terminal shows 344 more rows" in body


def test_the_page_has_no_line_of_another_job_in_the_folder(tmp_path):
    (first,), (second,) = started(tmp_path, 1), started(tmp_path, 1, seconds=2, first_pid=200)
    second.log(4, "of the second").end(5)
    first.log(6, "of the first").end(7)
    body = body_of(tmp_path, "--attempt", 1)
    assert ("of the first" in body, "of the second" in body) == (True, False)


def heat_rows(body):
    """Each row's label, whether it is marked, its share, and the spans of its shaded cells."""
    rows = re.findall(r'<g class="heat( late)?".*?y="4">([^<]*)(.*?)(\d+)% of the time', body)
    shaded = r'<path opacity="[\d.]+" d="([^"]*)'
    return {
        label: (bool(late), int(share), re.findall(r"M(.+?) 0H([\d.]+)", "".join(paths)))
        for late, label, cells, share in rows
        for paths in [re.findall(shaded, cells)]
    }


def test_a_slow_jobs_page_has_the_cause_the_step_time_and_who_was_waited_for(tmp_path):
    SlowJob(fault="line", delay=1, seconds=20).run().write(tmp_path)
    for path in tmp_path.glob("*.samples"):
        path.write_text(path.read_text().replace('"augment"', json.dumps(MARKUP)))
    body = body_of(tmp_path)
    (line,) = re.findall(r'</h1>\n<p class="slow">([^<]*)</p>', body)
    assert unescape(line) == hybridlog("report", tmp_path).out.splitlines()[1]
    assert MARKUP[:30] in unescape(line)
    assert re.search(r'id="step-time".*?median (49|50)\d ms', body, re.DOTALL)
    rows = heat_rows(body)
    assert [label for label, (late, _, _) in rows.items() if late] == ["rank 1"]
    assert [share for _, share, _ in rows.values()] == pytest.approx([0, 50, 0, 0], abs=4)


def test_the_slow_rank_of_a_large_job_has_a_row_of_its_own(tmp_path):
    SlowJob(ranks=160, slow_rank=77, fault="line", step=1, seconds=20).run().write(tmp_path)
    rows = heat_rows(body_of(tmp_path))
    assert list(rows) == ["rank 77", *(f"{n}-{n + 9}" for n in range(0, 160, 10))]
    late, share, cells = rows.pop("rank 77")
    assert (late, share > 12, bool(cells)) == (True, True, True)
    assert not any(late or share > 3 for late, share, _ in rows.values())


def test_a_long_step_is_drawn_level_over_its_whole_time(tmp_path):
    job = SlowJob(ranks=1, fault="checkpoint", slow_rank=0, delay=8, seconds=12).run()
    body = body_of(job.write(tmp_path))
    path = re.search(r'id="step-time".*?class="line" d="([^"]*)', body, re.DOTALL)[1]
    start, end = re.search(r"H([\d.]+)V0H([\d.]+)V4\d", path).groups()
    assert float(end) - float(start) > 200


def test_the_heat_map_is_blank_while_a_rank_has_no_samples(tmp_path):
    SlowJob(ranks=2, fault="line", delay=1, seconds=30).run().write(tmp_path)
    ((left, _), *_, (_, right)) = sorted(shaded_spans(tmp_path))
    path = tmp_path / "rank0.samples"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-4] + lines[-1:]))
    spans = shaded_spans(tmp_path)
    assert (min(spans)[0], max(spans)[1]) == (left, right)
    assert sum(b - a for a, b in spans) == pytest.approx((right - left) / 2, rel=0.1)
    assert "stretched" not in body_of(tmp_path)


def shaded_spans(folder):
    return [(float(a), float(b)) for a, b in heat_rows(body_of(folder))["rank 1"][2]]


@pytest.mark.parametrize("settings", [{}, {"ranks": 1}, {"seconds": 0}, {"counts": None}])
def test_a_healthy_jobs_page_marks_no_rank(tmp_path, settings):
    body = body_of(SlowJob(**{"seconds": 10} | settings).run().write(tmp_path))
    assert body.endswith("</html>\n")
    assert not re.search('class="(slow|heat late)"', body)


def diagram(body):
    """Each row's ranks, words and whether it is marked; each arrow's rows and whether it is."""
    node = r'class="node( first-failure)?".*?y="4">(.*?)</text>.*?y="4">(.*?)</text>'
    rows = [(ranks, words, bool(mark)) for mark, ranks, words in re.findall(node, body)]
    arrows = re.findall(r'class="arrow( cycle)?" data-rows="(\d+) (\d+)"', body)
    return rows, {(rows[int(a)][0], rows[int(b)][0]): bool(mark) for mark, a, b in arrows}


def receiving(folder, peers):
    """Each rank waits for a message from its peer."""
    for number, rank in enumerate(started(folder, len(peers), version=3)):
        group = {"group": "0", "size": len(peers), "members": [[0, len(peers) - 1, 1]]}
        group |= {"backend": "gloo", "entered": 4, "completed": None, "last": []}
        call = {"thread": None, "name": "recv", "group": "0", "peer": peers[number]}
        rank.stall(61, in_collective("recv")).event(61, "collectives", groups=[group], calls=[call])


def test_the_diagram_leads_from_those_that_wait_to_the_suspect(tmp_path):
    ranks = hang(tmp_path, 4, stalled=2)
    suspect = ("rank 2", "makes no progress", True)
    waiting = ("ranks 0-1,3", "wait in all_reduce", False)
    assert diagram(body_of(tmp_path)) == ([suspect, waiting], {})
    for number, rank in enumerate(ranks):
        group = {"group": "0", "size": 4, "members": [[0, 3, 1]], "backend": "gloo", "last": []}
        group |= {"entered": 4 if number == 2 else 5, "completed": 4}
        rank.event(74, "collectives", groups=[group], calls=[])
    waiting = ("ranks 0-1,3", "wait in all_reduce, in the group 0-3, for rank 2", False)
    assert diagram(body_of(tmp_path)) == ([suspect, waiting], {("ranks 0-1,3", "rank 2"): False})


def test_the_diagram_marks_a_cycle_and_not_what_leads_to_it(tmp_path):
    receiving(tmp_path, [1, 2, 1])
    body = body_of(tmp_path)
    rows, arrows = diagram(body)
    assert {ranks for ranks, _, is_marked in rows if is_marked} == {"rank 1", "rank 2"}
    one, two = "rank 1", "rank 2"
    assert arrows == {("rank 0", one): False, (one, two): True, (two, one): True}
    assert "the red arrows form a cycle" in body


def test_the_diagram_of_a_long_ring_is_cut(tmp_path):
    receiving(tmp_path, [(rank + 1) % 100 for rank in range(100)])
    body = body_of(tmp_path)
    rows, _ = diagram(body)
    assert len(rows) == 25
    assert ("rank 24", "in a wait that is not drawn", True) in rows
    assert "--json has 76 more waits" in body


def test_the_names_of_a_call_and_of_a_thread_are_escaped(tmp_path):
    crashed, _ = started(tmp_path / "thread", 2, version=2)
    keys = stacks(["train.py:5 main"], signalled="<b>loader")
    keys["threads"][1]["python"] = [["/job/data.py", 3, "read"]]
    crashed.signal(2, "SIGSEGV", 0, **keys)
    assert "in &lt;b&gt;loader</span></h3>" in body_of(tmp_path / "thread")
    stalled, waiting = started(tmp_path / "call", 2, version=2)
    stalled.stall(61, ["data.py:3 read"])
    waiting.stall(61, in_collective("<b>reduce"))
    rows, _ = diagram(body_of(tmp_path / "call"))
    assert rows[1][1].startswith("waits in &lt;b&gt;reduce")


def test_any_json_for_a_step_or_a_memory_leaves_the_page_whole(tmp_path):
    odd = [None, True, 0, -5, 1e-320, 1e308, 2**63, 2**70, MARKUP, [], {}]
    for number, (first, second) in enumerate(itertools.product(odd, repeat=2)):
        (rank,) = started(tmp_path / str(number), 1)
        event = {"event": "progress", "memory": first, "memory_limit": second, "memory_free": first}
        rank.log(2, "progress", logger="hybridlog", step=second, hybridlog=event)
        assert hybridlog("report", rank.path, "--html", tmp_path / "page.html").status == 0
        body = (tmp_path / "page.html").read_text().partition("<body>")[2]
        assert not re.search(r"<script|\bnan\b|\binf\b", body)


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00.000000", "9999-12-31T23:59:59.999999"])
@pytest.mark.parametrize("lines", [slice(1), slice(1, 2), slice(-1, None), slice(None)])
def test_a_time_at_either_end_of_the_calendar_leaves_the_page_whole(tmp_path, time, lines):
    for rank in hang(tmp_path / "logs", 2, stalled=1):
        texts = rank.path.read_text().splitlines(keepends=True)
        texts[lines] = [re.sub(r"2026-[^+]*", time, text) for text in texts[lines]]
        rank.path.write_text("".join(texts))
    result = hybridlog("report", tmp_path / "logs", "--html", tmp_path / "page.html")
    began, ended = re.search(r"(\d{4})-\S+ to (\d{4})-", result.out).groups()
    page = (tmp_path / "page.html").read_text()
    assert page.endswith("</html>\n")
    assert ("a clock may be wrong" in page) == (began != ended)


def test_a_healthy_jobs_page_shows_its_last_lines(tmp_path):
    for rank in started(tmp_path):
        rank.log(2, "saved the model").end(3)
    assert hybridlog("report", tmp_path, "--html", tmp_path / "new" / "page.html").status == 0
    body = (tmp_path / "new" / "page.html").read_text().partition("<body>")[2]
    assert re.search("The last lines.*<td>0-3</td><td>[^<]*saved the model", body, re.DOTALL)
    assert "first-failure" not in body


def test_a_page_that_cannot_be_written_gets_its_cause(tmp_path):
    (rank,) = started(tmp_path, 1)
    before = rank.path.read_bytes()
    for path, cause in ((tmp_path, "Is a directory"), (rank.path, "one of the run's files")):
        result = hybridlog("report", tmp_path, "--html", path)
        assert result.status == 2
        assert cause in result.err
    assert rank.path.read_bytes() == before
