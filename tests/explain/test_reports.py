"""The reports, as Chromium shows them."""

import random
import re
from contextlib import contextmanager
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from lgkde import LGKDE, read_graphs
from lgkde.cli import main
from lgkde.data.schema import Schema
from lgkde.drops import ScoredDrop, score_drop
from lgkde.explain.parts import Parts
from lgkde.report import blocks
from lgkde.report.timeline import timeline
from lgkde.report.training import write_training_report
from lgkde.scores import read_scores
from lgkde_flows.example import write_traces
from tests.explain import samples
from tests.explain.browsing import assert_fits, chromium, column, contrast

MARKUP = [
    "<b id=injected>x</b>",
    "</script><script>document.title='run'</script>",
    '"><img id=injected src=x.png>',
    "</title></svg>{{ 7*7 }}&amp;",
    "=1+1",
    "w" * 300,
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched.new_context(offline=True, has_touch=True)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The example's traces: a model, a drop's scores and report, and the faults by id."""
    folder = tmp_path_factory.mktemp("shop")
    write_traces(folder / "normal.csv", 2000, seed=0)
    faults = write_traces(folder / "today.csv", 300, seed=1, faults=True)
    model = LGKDE(gamma_th=0.02, epochs=1).fit(folder / "normal.csv")
    score_drop(model, folder / "today.csv", folder / "scores.csv", folder / "report.html")
    return model, folder, faults


@contextmanager
def opened(browser, path):
    """Yield the page, and then check that it loaded nothing, logged nothing and fits a laptop and a phone."""
    page, noise = browser.new_page(), []
    for event in ("request", "console", "pageerror"):
        page.on(event, noise.append)
    page.goto(path.as_uri())
    yield page
    assert_fits(page)
    assert [getattr(item, "url", item) for item in noise] == [path.as_uri()]
    page.close()


def status(page, table="graphs"):
    return page.locator(f"#{table} .more span").inner_text()


def test_the_drop_report_shows_each_kind_once(browser, log_model, log_drop, tmp_path):
    log_model.save(tmp_path / "model")
    pd.concat([log_drop, samples.events({"blank": ["open", ""]})]).to_csv(tmp_path / "drop.csv", index=False)
    model, data, out, report = (str(tmp_path / name) for name in ("model", "drop.csv", "out.csv", "report.html"))
    assert main(["score", model, data, "--out", out, "--report", report]) == 0
    scores = read_scores(out).set_index("graph_id")
    assert scores.at["crash-0", "explanation"].startswith("crash occurs here")

    with opened(browser, tmp_path / "report.html") as page:
        high = (scores["severity"] == "high").sum()
        headline = page.locator("main > :first-child h2").inner_text()
        assert headline.startswith("incident close is missing in 40 of 260 sessions")
        assert column(page, "graphs", 4).count("high") == min(high, 20) > 0
        assert page.locator(".tile b").all_inner_texts() == ["260", str(scores["is_anomaly"].sum()), str(high), "1"]
        assert "anomalies" in page.locator(".check h3", has_text="scores and sizes").inner_text()
        assert column(page, "kinds", 2)[:3] == ["20"] * 3
        assert column(page, "rejected", 1) == ["blank"]
        crash = page.locator(".case", has_text=scores.at["crash-0", "kind"]).first
        odd, normal = crash.locator("svg").all()
        assert "crash" in odd.locator(".node.hot text").all_text_contents()
        assert "close" in normal.locator(".node.missing text").all_text_contents()
        assert "distance from normal graphs +" in crash.inner_text()
        assert odd.locator(".head").count() == 2

        assert len(column(page, "graphs", 1)) == 20
        page.click("#graphs .more button")
        assert len(column(page, "graphs", 1)) == 80
        page.click("#graphs th:has-text('Score') button")
        page.click("#graphs th:has-text('Score') button")
        values = list(map(float, column(page, "graphs", 2)))
        assert values == sorted(values) and values[0] == pytest.approx(scores["anomaly_score"].min(), rel=1e-3)
        page.fill("#graphs input", "RETRIES-1")
        assert sorted(column(page, "graphs", 1)) == sorted(["retries-1", *(f"retries-1{n}" for n in range(10))])


def test_markup_stays_text(browser, log_model, tmp_path):
    drop = samples.events({text: ["open", text, "close"] for text in MARKUP})
    drop.to_csv(source := tmp_path / "<i id=injected>.csv", index=False)
    score_drop(log_model, source, tmp_path / "out.csv", tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert sorted(column(page, "graphs", 1)) == sorted(MARKUP)
        assert page.locator("#injected, img").count() == 0
        assert page.title() == f"{source.name}: drop report"
        assert f"node {MARKUP[3]}" in " ".join(page.locator(".node title").all_text_contents())
    assert "'=1+1 occurs here" in (tmp_path / "out.csv").read_text()


def test_a_large_graph_shows_its_suspect_region(browser, ring_model, tmp_path):
    graph = samples.ring(3000, "large")
    graph.nodes["v1700"]["label"] = "z"
    score_drop(ring_model, [graph], tmp_path / "out.csv", tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        figure = page.locator(".case figure").first
        assert "40 of 3,000 nodes" in figure.inner_text()
        assert "z" in figure.locator(":is(.hot, .warm) text").all_text_contents()


def test_marks_outside_the_region_are_counted(ring_model, tmp_path):
    graph = samples.ring(100, "large")
    nx.set_node_attributes(graph, "z", "label")
    nx.set_node_attributes(graph, 0.2, "load")
    score_drop(ring_model, [graph], tmp_path / "out.csv", tmp_path / "report.html")
    assert re.search(r"40 of 100 nodes, with \d+ more marks outside it", (tmp_path / "report.html").read_text())


def test_the_examples_faults_stand_apart(browser, shop):
    _, folder, faults = shop
    with opened(browser, folder / "report.html") as page:
        top = page.locator("main > :first-child").inner_text()
        assert top.startswith("incident") and re.search(r"5 of the \d+ flags are of high severity", top)
        assert page.locator(".badge.good").count() == 0
        assert (
            set(page.locator("#kinds tr.high .id").all_inner_texts())
            == set(faults)
            == set(column(page, "kinds", 5)[:5])
        )
        assert set(column(page, "kinds", 4)[5:]) == {"low"}


def test_a_kind_has_one_degree_and_one_severity(shop):
    model, folder, _ = shop
    spans = pd.read_csv(folder / "today.csv", dtype={"parent_id": str}, keep_default_na=False)
    trace = spans[spans["trace_id"] == spans.loc[spans["service"] == "database", "trace_id"].iloc[0]]
    slow = trace.index == trace.index[trace["service"] == "database"][0]
    times = [14, 20, 23, 350, 386, 420]
    drop = pd.concat(trace.assign(trace_id=f"t{time}", duration=trace["duration"].mask(slow, time)) for time in times)
    scores = model.set_params(gamma_th=0.2).score(drop, explain=True)
    model.set_params(gamma_th=0.02)
    slight, gross = scores[:3], scores[3:]
    assert slight["is_anomaly"].any() and set(gross["severity"]) == {"high"}
    assert gross["kind"].nunique() == 1 and set(gross["kind"]).isdisjoint(slight["kind"])


def test_a_rows_link_shows_that_graph_and_back_undoes_a_filter(browser, log_model, log_drop, tmp_path):
    score_drop(log_model, log_drop, tmp_path / "out.csv", tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        everything, links = column(page, "graphs", 1), page.locator("#graphs .id a, #kinds .id a, .diagnosis a").all()
        assert len(links) > 12
        for link in links:
            assert page.locator(f"{link.get_attribute('href')} figcaption b").first.inner_text() == link.inner_text()

        page.locator("#kinds tr", has_text="crash occurs").locator(".code a").click()
        crashes = column(page, "graphs", 1)
        assert sorted(crashes) == sorted(f"crash-{number}" for number in range(20))
        page.locator("#graphs .id a").first.click()
        assert page.locator(".case:target figcaption b").first.inner_text() == crashes[0]
        for shown in (crashes, everything):
            page.go_back()
            assert column(page, "graphs", 1) == shown
        assert page.input_value("#graphs input") == ""

    page = browser.new_page()  # coming back from another page, the box and the rows agree
    page.goto((tmp_path / "report.html").as_uri())
    page.fill("#graphs input", "crash-7")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#graphs input"), column(page, "graphs", 1)) == ("crash-7", ["crash-7"])
    page.close()


def test_a_search_matches_what_was_meant(browser, log_model, tmp_path):
    sessions = {"a": "E2", "b": "E21", "cE2": "x", "581": "y", "d581": "0.581", "e": "582", "f582": "z"}
    drop = ScoredDrop(log_model, tmp_path)
    drop.add(0, log_model.conform(samples.events({name: ["open", own, "close"] for name, own in sessions.items()})))
    index = drop.index(tmp_path / "kept")
    drop.write_report(
        tmp_path / "report.html", "drop", {"diagnosis": drop.diagnose(), "drift": drop.drift(), "file": ""}
    )
    with opened(browser, tmp_path / "report.html") as page:
        score, kind = column(page, "graphs", 2)[0], index.rows([1])[0]["kind"]
        for text, field, ids in [
            *[("E2", "", ["a"]), ("e2 occurs", "", ["a"]), ("E2", "id", ["cE2"]), ("582", "", ["e"])],
            *[("581", "", ["581"]), ("581", "id", ["581", "d581"]), ("581", "why", []), ("d58", "", ["d581"])],
            *[(score, "", []), (kind, "", ["b"]), (kind[1:5], "kind", []), ("([\\-é", "", [])],
        ]:
            page.select_option("#graphs select", field)
            page.fill("#graphs input", text)
            assert sorted(column(page, "graphs", 1)) == ids, text
            assert [row["graph_id"] for row in index.rows(index.search(text, field)[0])] == ids, text


def test_molecules_are_drawn_whole_with_their_smiles_and_the_marks_of_the_words(browser, tmp_path):
    chem = pytest.importorskip("rdkit.Chem")
    ends = ("c1ccccc1", "c1cc[nH]c1", "C(=O)O", "C1CCNC1", "CF", "C(F)F", "C(F)(F)F")
    model = LGKDE(epochs=1).fit(pd.DataFrame({"smiles": [f"{'C' * n}{end}" for n in range(1, 16) for end in ends]}))
    odd = {
        "arsenic": "CCC[As](Cl)c1cc[nH]c1",
        "same kind": "CC[As](Cl)c1cc[nH]c(=O)c1",
        "fluorine": "FC(F)(F)CC(C(F)(F)F)CC(C(F)(F)F)CC(F)(F)F",
        "large": "C" * 90 + "[Si](C)(C)C",
        "amides": "O=c1[nH]c2ccccc2[nH]c1=O",
        "complex": "N->[Pt](<-N)(Cl)Cl",
    }
    score_drop(
        model, pd.DataFrame({"id": odd.keys(), "smiles": odd.values()}), tmp_path / "out.csv", tmp_path / "drop.html"
    )
    with opened(browser, tmp_path / "drop.html") as page:
        cases = {case.locator("figcaption b").first.inner_text(): case for case in page.locator(".case").all()}
        assert {name: case.locator(".smiles").first.inner_text() for name, case in cases.items()} == {
            name: chem.CanonSmiles(smiles) for name, smiles in odd.items()
        }
        assert page.locator("svg.molecule").count() == 2 * len(odd)
        assert "As and Cl occur here" in cases["arsenic"].locator("h3").inner_text()
        assert re.findall(r"label: (\w+)", " ".join(cases["arsenic"].locator(".hot title").all_text_contents())) == [
            "As",
            "Cl",
        ]
        assert "F occurs 12 times" in cases["fluorine"].inner_text()
        assert (
            " ".join(cases["fluorine"].locator(".hot title, .warm title").all_text_contents()).count("label: F") == 12
        )
        assert not re.search(r"\b(node|edge)s?\b", " ".join(page.locator(".case").all_inner_texts()))

        figure = cases["arsenic"].locator("figure").first
        figure.locator(".node.hot").first.tap()
        assert figure.locator(".detail").inner_text().startswith("atom 3 · label: As")
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            assert contrast(figure.locator("path[class^=bond-0]").last, "stroke", figure) > 7

    write_training_report(model, tmp_path / "training.html", "molecules")
    with opened(browser, tmp_path / "training.html") as page:
        text = page.locator("main").inner_text()
        assert "Atom label" in text and "Add bond" in text
        assert not re.search(r"(?i)\b(node|edge)s?\b", text)


def test_the_marks_show_what_the_words_say(browser, shop):
    _, folder, faults = shop
    with opened(browser, folder / "report.html") as page:
        by_fault = {fault: page.locator(".case", has_text=trace) for trace, fault in faults.items()}
        for fault, labels in {
            "a database 40 times slower": ["database"],
            "a call to an unknown host": ["paste-site"],
        }.items():
            assert by_fault[fault].locator(".node.hot text").all_text_contents() == labels
        assert by_fault["a storm of retries to the bank"].locator(":is(.hot, .warm) text", has_text="bank").count() == 6
        for case in page.locator(".case").all():
            assert bool(case.locator("svg .hot").count()) == bool(case.locator("h3.marked").count())


def test_a_timeline_follows_the_start_times_and_keeps_the_marked_spans_of_a_large_trace():
    rows = [("root", "", 0, 400), ("late", "root", 300, 100), ("early", "root", 100, 40), ("inner", "early", 120, 10)]
    rows += [(f"many{number}", "late", 300, 2 + number / 100) for number in range(200)] + [("brief", "late", 399, 1)]
    spans = pd.DataFrame(rows, columns=["span_id", "parent_id", "start_time", "duration"])
    graphs = read_graphs(spans.assign(trace_id="t", service="web"))
    schema = Schema.infer(graphs)
    laid = timeline(Parts(schema.conform(graphs), schema), 0, np.array(graphs.node_ids == "brief", float))
    shown = [(span["id"], span["depth"], span["left"], span["width"]) for span in laid["spans"]]
    assert shown[:4] == [("root", 0, 0, 1), ("early", 1, 0.25, 0.1), ("inner", 2, 0.3, 0.025), ("late", 1, 0.75, 0.25)]
    assert (laid["timed"], laid["size"], len(shown), shown[-1][0], laid["spans"][-1]["style"]) == (
        True,
        205,
        150,
        "brief",
        "hot",
    )


def test_a_node_answers_a_tap_and_the_keyboard_in_either_theme(browser, shop):
    with opened(browser, shop[1] / "report.html") as page:
        case = page.locator(".case", has_text="paste-site occurs")
        figure = case.locator("figure").first
        case.locator("a[data-kind]").focus()
        page.keyboard.press("Tab")
        assert re.match(r"span s\w+ · label: paste-site · duration: ", figure.locator(".detail").inner_text())
        page.keyboard.press("ArrowRight")
        assert "paste-site" not in figure.locator(".detail").inner_text()
        figure.locator(".node", has_text="gateway").tap()
        assert "label: gateway" in figure.locator(".detail").inner_text()
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            assert (contrast(case, "backgroundColor", page.locator("body")) < 1.2) and contrast(case, "color", case) > 7
            assert contrast(figure.locator("text").first, "fill", figure) > 7
            assert contrast(page.locator(".plot text").first, "fill", case) > 4.5
        assert case.evaluate("card => getComputedStyle(card).backgroundColor") != "rgb(255, 255, 255)"


def test_the_training_report_accounts_for_every_graph_and_label(browser, tmp_path):
    rng = random.Random(0)
    sessions = samples.normal_sessions(700) | {f"odd{n}": ["open", *[f"crash{n}"] * 9] for n in range(12)}
    sessions |= {f"job{n}": ["open", "read", "read", f"step{rng.randrange(70)}", "close"] for n in range(700)} | {
        "blank": [""]
    }
    graphs = read_graphs(samples.events(sessions))
    model = LGKDE(epochs=3).fit(graphs)
    write_training_report(model, tmp_path / "report.html", "sessions", graphs)
    with opened(browser, tmp_path / "report.html") as page:
        counts = [int(text.replace(",", "")) for text in column(page, "account", 1)]
        assert sum(counts) == len(sessions) and "1,413 normal graphs" in page.inner_text("#account h3")
        assert (counts[-2], counts[-1]) == (len(model.calibration_.scores), 1)
        assert f"none of {counts[0]:,} learned graphs" in " ".join(
            model.explain(samples.events({"x": ["new"]}))["statements"]
        )
        for name, ids in {"trimmed": model.learned_.trimmed, "outliers": model.calibration_.outliers}.items():
            assert ids and page.inner_text(f"#{name}").rpartition(": ")[2].split(", ") == list(ids)
        page.click("#reads summary")
        assert page.inner_text("#reads details").split("\n")[1].split(", ") == list(
            model.schema_.node_categories["label"]
        )
        kept = min(model.history_, key=lambda row: row["stop_loss"])["epoch"]
        assert f"Epoch {kept} of 3 was kept" in page.inner_text("main")


def test_the_training_report(browser, ring_model, tmp_path):
    model, graphs = LGKDE(), read_graphs(samples.rings(150))
    model._learned, model._calibration = (
        replace(ring_model.learned_, trimmed=["r3", MARKUP[0]]),
        ring_model.calibration_,
    )
    check = {"name": "false alarms", "graphs": 50, "champion": 0.04, "challenger": 0.3, "p_value": 0.001}
    record = {"gate": {"outcome": "refused", "reasons": [MARKUP[2]], "checks": [check]}, "findings": []}
    write_training_report(model, tmp_path / "report.html", "rings", graphs, record)
    with opened(browser, tmp_path / "report.html") as page:
        text = page.locator("main").inner_text()
        assert all(part in text for part in ("Gate refused", "30%", MARKUP[0], MARKUP[2], "subtrees"))
        assert page.locator("svg.plot").count() == 3
        assert page.locator(".case figcaption b").first.inner_text() == "r3"
        added = page.locator(".perturbation", has_text="Add edge").locator("svg").all()
        assert [svg.locator(".edge").count() - svg.locator(".node").count() for svg in added] == [0, 1]


@pytest.mark.parametrize("settings", [["--set", "epochs=0"], ["--set", "preset=paper", "--set", "epochs=1"]])
def test_train_writes_a_report_of_identical_graphs(tmp_path, settings):
    rows = [(number, u, v) for number in range(40) for u, v in nx.cycle_graph(6).edges]
    pd.DataFrame(rows, columns=["graph_id", "source", "target"]).to_csv(tmp_path / "train.csv", index=False)
    data, model, report = (str(tmp_path / name) for name in ("train.csv", "model", "report.html"))
    assert main(["train", data, "--out", model, "--report", report, *settings]) == 0
    assert "No training graph was trimmed" in (tmp_path / "report.html").read_text()
    assert main(["score", model, data, "--out", str(tmp_path / "out.csv"), "--report", report]) == 0
    assert "Kinds of anomaly" not in (tmp_path / "report.html").read_text()


def test_a_report_overwrites_no_input_or_output(tmp_path, capsys):
    (data := tmp_path / "drop.csv").write_text("graph_id,event\n1,open\n")
    for report in (data, tmp_path / "out.csv", tmp_path):
        assert main(["score", "model", str(data), "--out", str(tmp_path / "out.csv"), "--report", str(report)]) == 2
        assert ("is a folder" if report.is_dir() else "--report") in capsys.readouterr().err
    assert main(["score", "model", str(data), "--out", str(tmp_path / "out.csv"), "--fdr", "10"]) == 2
    assert "false discovery rate" in capsys.readouterr().err


def test_a_drop_of_rejected_graphs_has_a_report(log_model, tmp_path):
    drop = samples.events({"blank": ["open", ""]})
    counts = score_drop(log_model, drop, tmp_path / "out.csv", tmp_path / "report.html", fdr=0.1)
    assert (counts["scored"], counts["rejected"]) == (0, 1)
    assert "a row has no event" in (tmp_path / "report.html").read_text()


def test_flagging_by_false_discovery_rate(log_model, log_drop, tmp_path, caplog):
    out, report = tmp_path / "out.parquet", tmp_path / "report.html"
    score_drop(log_model, log_drop, out, report, fdr=0.1)
    scores = read_scores(out)
    assert scores["is_anomaly"][scores["graph_id"].str.contains("-")].all()
    assert f"are flagged: {scores['is_anomaly'].sum()} of 260" in report.read_text()

    assert score_drop(log_model, log_drop, out, report, fdr=0.001)["flagged"] == 0
    assert "calibration set is too small" in report.read_text()
    assert "crash occurs here" in report.read_text()


def test_many_shards_give_exact_counts_and_a_page_that_says_what_it_lacks(
    browser, log_model, log_drop, tmp_path, monkeypatch
):
    monkeypatch.setattr(blocks, "ROWS", 1500)
    graphs, drop = log_model.conform(log_drop), ScoredDrop(log_model, tmp_path)
    scores = log_model.score(graphs, explain=True)
    for shard in range(40):  # ten new kinds in every shard, beside the lasting ones
        ids = f"{shard}/" + scores["graph_id"]
        kinds = scores["kind"].mask(scores.index >= 250, f"k{shard}-" + scores["graph_id"])
        drop.keep(shard, replace(graphs, ids=ids.to_numpy(object)), scores.assign(graph_id=ids, kind=kinds))
    index = drop.index(tmp_path / "kept")
    for row in index.rows([0, 1, 259, 260, 5000, 10_399]):
        graph = blocks.read_graph(index.folder, row["row"])
        assert graph.ids.tolist() == [row["graph_id"]]
        assert log_model.score(graph)["anomaly_score"][0] == pytest.approx(row["anomaly_score"], rel=1e-4)

    record = {"diagnosis": log_model.diagnose(log_drop), "drift": drop.drift(), "file": "all.csv"}
    drop.write_report(tmp_path / "report.html", "drop", record)
    assert (tmp_path / "report.html").stat().st_size < 1.5e6
    flagged, faults = (
        40 * scores["is_anomaly"].sum(),
        scores.set_index("graph_id").loc[["crash-0", "truncated-0", "retries-0"]],
    )
    with opened(browser, tmp_path / "report.html") as page:
        assert "slightest kinds: they are in the column kind of all.csv" in status(page, "kinds")
        lacks = f"This page lacks 8,400 less abnormal graphs, {flagged - 2000:,} of them flagged: they are in all.csv."
        page.fill("#graphs input", "39/d1")
        assert status(page) == f"No rows here that match. {lacks}"
        missing = 0
        for kind, size in zip(faults["kind"], (800, 800, 400), strict=True):
            page.fill("#graphs input", kind)
            here, more = (re.search(f"{own}|$", status(page)) for own in (r"of ([\d,]+) rows", r"has ([\d,]+) more"))
            assert int(here[1] or 0) + int(more[1] or 0) == size
            missing += int(more[1] or 0)
        assert missing
