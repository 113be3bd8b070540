"""Times as logs, process tools and spreadsheets write them."""

import numpy as np
import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from tests.reading.samples import write


def order_and_gaps(tmp_path, header, times, **options):
    rows = "".join(f"s,{event},{time}\n" for event, time in zip("abc", times, strict=False))
    graphs = read_graphs(write(tmp_path / "log.csv", f"session_id,event,{header}\n{rows}"), **options)
    return "".join(graphs.nodes["label"]), np.round(np.expm1(graphs.edges["gap"]) / 1000, 3).tolist()


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", ["Dec 31 23:59:50", "Dec 31 23:59:58", "Jan  1 00:00:05"]),
        ("time", ["Feb 28 23:59:50", "Feb 28 23:59:58", "Mar  1 00:00:05"]),
        ("time", ["28 Feb 23:59:50", "28 Feb 23:59:58", "29 Feb 00:00:05"]),
        ("time", ["23:59:50", "23:59:58", "00:00:05"]),
        ("time", ["11:59:50 PM", "11:59:58 PM", "12:00:05 AM"]),
        ("time", ["10.30 23:59:50", "10.30 23:59:58", "10.31 00:00:05"]),
        ("time", ["12-31 23:59:50.100", "12-31 23:59:58.100", "01-01 00:00:05.100"]),
        ("time", ["20240305-23:59:50:5", "20240305-23:59:58:005", "20240306-0:0:5:5"]),
        ("time", ["2005-06-03-23.59.50.675872", "2005-06-03-23.59.58.675872", "2005-06-04-00.00.05.675872"]),
        ("time", ["[Sun Dec 04 23:59:50 2005]", "[Sun Dec 04 23:59:58 2005]", "[Mon Dec 05 00:00:05 2005]"]),
        ("time", ["99999999990", "99999999998", "100000000005"]),
        ("time", ["1710000000", "1710000008000", "1710000015"]),
        ("time", ["45355.9998842593", "45355.9999768519", "45356.0000578704"]),
        ("time", ["235950", "235958", "000005"]),
        ("time", ["95950", "95958", "100005"]),
        ("time", ["105950.25", "105958.25", "110005.25"]),
        ("time", ["10010", "10018", "10025"]),
        ("time", ["638452368000000000", "638452368080000000", "638452368150000000"]),
        ("time", ["133541136000000000", "133541136080000000", "133541136150000000"]),
        ("time", ["17096400000000000", "17096400080000000", "17096400150000000"]),
        ("time", ["13354113600000000", "13354113608000000", "13354113615000000"]),
        ("time", ["36000.125", "36008.125", "36015.125"]),
        ("Month,Date,Time", ["Jun,30,23:59:50", "Jun,30,23:59:58", "Jul,1,00:00:05"]),
        ("Date,Day,Time", ["Dec,31,23:59:50", "Dec,31,23:59:58", "Jan,1,00:00:05"]),
        ("Year,Month,Day,Time", ["2023,12,31,23:59:50", "2023,12,31,23:59:58", "2024,1,1,00:00:05"]),
        ("Date,Time", ["17/06/09,23:59:50", "17/06/09,23:59:58", "17/06/10,00:00:05"]),
        ("Date,Time", ["09/06/17,23:59:50", "09/06/17,23:59:58", "10/06/17,00:00:05"]),
        ("Date,Time", ["81109,235950", "81109,235958", "81110,5"]),
        ("Date,Timestamp", ["2024-03-05,23:59:50", "2024-03-05,23:59:58", "2024-03-06,00:00:05"]),
        ("Logged At", ["2024-03-05 23:59:50", "2024-03-05 23:59:58", "2024-03-06 00:00:05"]),
    ],
)
def test_events_that_are_seconds_apart_stay_so(tmp_path, header, times):
    options = {"day_first": True} if times[0].startswith("09/") else {}
    assert order_and_gaps(tmp_path, header, times, **options) == ("abc", [8, 7])


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", ["00:00:05", "23:59:58", "23:59:50"]),
        ("time", ["Jan  1 00:00:05", "Dec 31 23:59:58", "Dec 31 23:59:50"]),
        ("time", [f"2025-05-06 07:30:00.000000{n}00" for n in (4, 3, 1)]),
        ("time", [f"06/25/2025 07:30:00.000000{n}" for n in (4, 3, 1)]),
        ("time", [f"17100000000000000{n}0" for n in (4, 3, 1)]),
        ("Complete Timestamp,Start Timestamp", [f"2024/03/05 1{9 - n}:00,2024/03/05 0{n}:00" for n in (4, 3, 1)]),
    ],
)
def test_the_newest_may_come_first(tmp_path, header, times):
    assert order_and_gaps(tmp_path, header, times)[0] == "cba"


def test_a_long_day_is_no_midnight(tmp_path):
    assert order_and_gaps(tmp_path, "time", ["08:00", "21:00"]) == ("ab", [13 * 3600])


def test_typed_nanoseconds_keep_their_order():
    times = pd.to_datetime([1_710_000_000_000_000_400, 1_710_000_000_000_000_300])
    graphs = read_graphs(pd.DataFrame({"graph_id": "s", "event": ["b", "a"], "time": times}))
    assert graphs.nodes["label"].tolist() == ["a", "b"]


def test_a_date_that_describes_the_case_is_not_the_events_time(tmp_path):
    text = "session_id,event,birth_date,due_date\ns,a,1990-01-01,2024-01-02\ns,b,1990-01-01,\n"
    assert list(read_graphs(write(tmp_path / "log.csv", text)).edges) == ["weight"]


def test_an_unclear_unit_is_asked_for(tmp_path):
    times = ["45355.99873", "45355.99931"]
    with pytest.raises(InputError, match=r"45355.99873 may be a spreadsheet's date.*--time-format days"):
        order_and_gaps(tmp_path, "time", times)
    assert order_and_gaps(tmp_path, "time", times, time_format="days")[1] == [50.112]
    assert order_and_gaps(tmp_path, "time", ["100", "350"], time_format="ms")[1] == [0.25]
    assert order_and_gaps(tmp_path, "time", ["5h 2024 065", "6h 2024 065"], time_format="%Hh %Y %j")[1] == [3600]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25 10:0{}:00:250 +0530",
        "2024-03-25 10:0{}:00.1 +0000 UTC",
        "2024-03-25T10:0{}:00+01:00[Europe/Paris]",
        "25-MAR-24 10.0{}.00.000000 AM",
        "25-03-2024:10.0{}",
    ],
)
def test_times_as_programs_write_them(spelling):
    ends = [spelling.format(minute) for minute in (2, 1)]
    times = {"start_time": "", "end_time": ends} if "UTC" in spelling else {"time": ends}
    graphs = read_graphs(pd.DataFrame({"case": "s", "event": ["b", "a"], **times}))
    assert graphs.nodes["label"].tolist() == ["a", "b"]
    assert np.expm1(graphs.edges["gap"][0]) == pytest.approx(60_000)


def test_times_of_day_as_numbers_are_told_from_seconds_or_asked_about(tmp_path):
    def gaps(times, **options):
        rows = "".join(f"s,e{place},{time}\n" for place, time in enumerate(times))
        graphs = read_graphs(write(tmp_path / "log.csv", f"session_id,event,time\n{rows}"), **options)
        return set(np.round(np.expm1(graphs.edges["gap"]) / 1000))

    clocks = [int(time.strftime("%H%M%S")) for time in pd.date_range("01:15:01", periods=40, freq="17s")]
    assert gaps(clocks) == gaps(range(11_501, 12_200, 17)) == gaps(clocks[:9], time_format="%H%M%S") == {17}
    after_midnight = [5801, 5818, 5835, 5852, 5909, 5926, 5943, 10_000, 20_017, 30_034]
    for unclear in (
        clocks[:9],
        after_midnight,
        [101_550, 101_558, 101_605],
        [105_800, 105_900, 110_000],
        ["091500", "091600"],
    ):
        with pytest.raises(InputError, match="may be a time of day or a count of seconds"):
            gaps(unclear)
    assert gaps(clocks[:9], time_format="s") == {17, 57}
    assert gaps(["091550", "091558", "091605"]) == gaps(["000150", "000158", "000205"]) == {7, 8}
    assert gaps([0, 5005, 10_010]) == {5005} and gaps([10_000, 15_000, 20_000]) == {5000}


@pytest.mark.parametrize("date", ["17/06/09", "09/06/17"])
def test_a_window_is_named_after_the_later_of_two_possible_years(tmp_path, date):
    log = write(tmp_path / "spark.log", f"{date} 20:10:40 INFO up\n{date} 20:10:41 INFO down\n")
    assert read_graphs(log, window="1h").ids.tolist() == ["2017-06-09T20:00:00"]


@pytest.mark.parametrize(
    ("header", "root", "call"),
    [
        ("start_time_ms,duration_us", "1710000000000,9000", "1710000000002,4000"),
        ("start_us,duration", "0,9", "2000,4"),
        ("start_ms,end_ms", "0,9", "2,6"),
        ("startTimeNs,endTimeNs", "5000000,14000000", "7000000,11000000"),
    ],
)
def test_a_span_s_times_may_name_their_unit(tmp_path, header, root, call):
    table = f"trace_id,span_id,parent_id,service,{header}\nt,1,,web,{root}\nt,2,1,db,{call}\n"
    graphs = read_graphs(write(tmp_path / "spans.csv", table))
    assert graphs.nodes["duration"].tolist() == [9, 4] and np.diff(graphs.starts).tolist() == [2]
