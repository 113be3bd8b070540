import json
import math
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from tests.reading.samples import conformed, contents, write

START = datetime(2024, 2, 12, 23, 59, 50, tzinfo=UTC)
EVENTS = [("s", "close", 30), ("t", "open", 5), ("s", "open", 0), ("s", "read", 2), ("s", "read", 2), ("s", "read", 12)]
SPELLINGS = {
    "ISO": lambda time: time.isoformat(),
    "Z": lambda time: f"{time:%Y-%m-%dT%H:%M:%S}Z",
    "mixed zones": lambda time: time.astimezone(timezone(timedelta(hours=time.second % 7))).isoformat(),
    "zone name": lambda time: f"{time - timedelta(hours=5):%Y-%m-%d %H:%M:%S} EST",
    "space": lambda time: f"{time:%Y-%m-%d %H:%M:%S}",
    "log4j": lambda time: f'"{time:%Y-%m-%d %H:%M:%S},000"',
    "year first": lambda time: f"{time:%Y/%m/%d %H:%M:%S}",
    "day first": lambda time: f"{time:%d/%m/%Y %H:%M:%S}",
    "dotted": lambda time: f"{time:%d.%m.%y %H:%M:%S}",
    "American": lambda time: f"{time.month}/{time.day}/{time:%Y %I:%M:%S %p}",
    "month name": lambda time: f"{time:%d %b %Y %H:%M:%S}",
    "web server": lambda time: f"{time:%d/%b/%Y:%H:%M:%S %z}",
    "compact": lambda time: f"{time:%Y%m%d%H%M%S}",
    "seconds": lambda time: time.timestamp(),
    "milliseconds": lambda time: int(time.timestamp() * 1000),
    "nanoseconds": lambda time: int(time.timestamp()) * 10**9,
}


def assert_sessions(graphs):
    session, single = contents(graphs)
    assert session[3] == [(name, {"label": name}) for name in ("open", "read", "close")]
    assert session[4] == [
        ("open", "read", {"weight": 1, "gap": pytest.approx(math.log1p(2000))}),
        ("read", "read", {"weight": 2, "gap": pytest.approx(math.log1p(10000) / 2)}),
        ("read", "close", {"weight": 1, "gap": pytest.approx(math.log1p(18000))}),
    ]
    assert single == ("t", None, "", [("open", {"label": "open"})], [])
    assert graphs.directed


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_events_sort_by_time_however_it_is_spelled(tmp_path, spell):
    rows = "".join(f"{graph},{event},{spell(START + timedelta(seconds=after))}\n" for graph, event, after in EVENTS)
    assert_sessions(read_graphs(write(tmp_path / "log.csv", "graph_id,event,timestamp\n" + rows)))


def test_typed_times_and_separate_dates():
    frame = pd.DataFrame(EVENTS, columns=["session_id", "event", "after"])
    times = START + pd.to_timedelta(frame.pop("after"), unit="s")
    assert_sessions(read_graphs(frame.assign(timestamp=times)))
    assert_sessions(read_graphs(frame.assign(date=times.dt.date, time=times.dt.time)))


def test_without_times_the_file_gives_the_order(tmp_path):
    graphs = read_graphs(write(tmp_path / "log.csv", "graph_id,event,user\ns,b,x\ns,a,x\ns,b,y\ns,a,x\n"))
    assert contents(graphs)[0][4] == [("b", "a", {"weight": 2}), ("a", "b", {"weight": 1})]
    assert "user" in graphs.ignored


def test_day_and_month_are_asked_for_only_where_they_matter(tmp_path):
    text = "graph_id,event,timestamp\ns,a,01/02/2024 10:00\ns,b,{} 10:01\n"
    one_day = read_graphs(write(tmp_path / "log.csv", text.format("01/02/2024")))
    assert one_day.edges["gap"][0] == pytest.approx(math.log1p(60_000))
    path = write(tmp_path / "log.csv", text.format("02/01/2024"))
    with pytest.raises(InputError, match=r"01/02/2024 10:00 may have the day or the month first"):
        read_graphs(path)
    assert [read_graphs(path, day_first=choice).nodes["label"][0] for choice in (True, False)] == ["b", "a"]


def test_a_bad_event_rejects_only_its_session(tmp_path):
    text = "graph_id,event,timestamp\ns,a,1\ns,b,soon\nt,,1\nu,a,1\nu,b,2\nv,a,\n"
    assert read_graphs(write(tmp_path / "log.csv", text)).reasons.tolist() == [
        "the timestamp 'soon' is not a time",
        "a row has no event",
        "",
        "the timestamp '' is not a time",
    ]


SPANS = "trace_id,span_id,parent_id,service,duration\nt,2,1.0,db,4\nt,1,,web,10.5\nu,1,,web,3\nt,3,1.0,db,2\n"


@pytest.mark.parametrize("text", [SPANS, SPANS.replace(",4\n", ",4ms\n").replace("10.5", "0.0105 s")])
def test_a_span_table_gives_call_graphs(tmp_path, text):
    graphs = read_graphs(write(tmp_path / "spans.csv", text))
    assert contents(graphs)[0][3:] == (
        [
            ("2", {"label": "db", "duration": 4}),
            ("1", {"label": "web", "duration": 10.5}),
            ("3", {"label": "db", "duration": 2}),
        ],
        [("1", "2", {}), ("1", "3", {})],
    )
    assert graphs.directed


def test_orphans_and_resent_spans_are_sound_but_clashing_spans_are_not(tmp_path):
    graphs = conformed(
        write(tmp_path / "spans.csv", SPANS + "t,3,1.0,db,2\nu,2,9,db,1\nv,1,,web,1\nv,1,,db,1\nw,1,,db,\n")
    )
    assert (graphs.node_counts[:2].tolist(), graphs.edge_counts[:2].tolist()) == ([3, 2], [2, 0])
    assert graphs.reasons[:3].tolist() == ["", "", "two different spans have the id 1"]
    assert "duration" in graphs.reasons[3]


def export(service, span, parent, nanoseconds, **more):
    start = 1_700_000_000_000_000_001
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + nanoseconds)}
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    spans = [{"traceId": "ab12", "spanId": span, "parentSpanId": parent, "name": "get", **times, **more}]
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def test_an_opentelemetry_trace_may_span_lines_and_files(tmp_path):
    rows = [{"key": "db.rows", "value": {"intValue": "12"}}]
    write(tmp_path / "1.json", json.dumps(export("db", "b", "a", 1500, status={"code": 2}, attributes=rows), indent=2))
    write(tmp_path / "2.jsonl", json.dumps(export("web", "a", "", 2_000_000, kind="SPAN_KIND_SERVER")) + "\n{}\n")
    graphs = read_graphs(tmp_path)
    assert contents(graphs) == [
        (
            "ab12",
            None,
            "",
            [
                (
                    "b",
                    {"label": "db", "operation": "get", "status": "error", "kind": "unspecified", "duration": 0.0015},
                ),
                ("a", {"label": "web", "operation": "get", "status": "ok", "kind": "server", "duration": 2}),
            ],
            [("a", "b", {})],
        )
    ]
    assert "db_rows" in graphs.ignored
    assert conformed(tmp_path / "1.json", attribute_columns=["db.rows"]).nodes["db_rows"].tolist() == [12]


def test_a_broken_export_is_refused_with_its_line(tmp_path):
    path = write(tmp_path / "t.jsonl", json.dumps(export("db", "b", "", 1)) + '\n{"resourceSpans": [3]}\n')
    with pytest.raises(InputError, match=r"t.jsonl, line 2: this is not OpenTelemetry"):
        read_graphs(path)
