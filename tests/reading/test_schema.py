import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from lgkde.data.schema import Schema
from tests.reading.samples import conformed, contents, random_graphs, write

ROWS = 120
RNG = np.random.default_rng(0)


def edge_table(**columns):
    ends = {"source": np.tile([0, 1, 2], ROWS // 3), "target": np.tile([1, 2, 0], ROWS // 3)}
    return pd.DataFrame({"graph_id": np.arange(ROWS) // 3, **ends} | columns)


def through_csv(frame, tmp_path, **options):
    frame.to_csv(tmp_path / "edges.csv", index=False)
    return read_graphs(tmp_path / "edges.csv", **options)


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("when", 1_700_000_000 + RNG.integers(0, 10**6, ROWS), "a time"),
        ("when", 1.7e12 + RNG.random(ROWS) * 1e9, "a time"),
        ("day", 20240101 + RNG.integers(0, 5, ROWS), "a time"),
        ("day", RNG.choice(["2024-01-01", "2024-01-02"], ROWS), "a time"),
        ("Timestamp", RNG.random(ROWS), "a time"),
        ("n", 500 + RNG.permutation(ROWS), "a row number"),
        ("tick", np.cumsum(RNG.random(ROWS)), "grows from graph to graph"),
        ("customerId", RNG.integers(0, 9, ROWS), "an id"),
        ("note", [f"text {n}" for n in range(ROWS)], "120 different values"),
        ("retries", [1, None, None] * (ROWS // 3), "gaps in nearly every graph"),
    ],
)
def test_times_ids_and_free_text_are_ignored_and_said_to_be(tmp_path, name, column, reason):
    schema = Schema.infer(through_csv(edge_table(**{name: column}), tmp_path))
    assert (schema.edge_attributes, schema.edge_categories) == ({}, {})
    assert reason in schema.describe().splitlines()[-1]


def test_measurements_categories_and_constants_are_used(tmp_path):
    columns = {"response_time": RNG.random(ROWS), "bytes": RNG.integers(0, 10**10, ROWS), "retries": 0}
    schema = Schema.infer(through_csv(edge_table(**columns, kind=["b", "a"] * 60, secure=True, count=2), tmp_path))
    assert list(schema.edge_attributes) == ["bytes", "response_time", "retries"]
    assert schema.edge_categories == {"kind": ("a", "b"), "secure": ("true",)}
    assert (schema.weighted, schema.directed, schema.ignored) == (True, False, {})


def test_options_overrule_the_guesses_and_need_not_be_repeated(tmp_path):
    frame = edge_table(timestamp=RNG.random(ROWS), port=[80, 443] * 60, cost=2.5, proto=[6, 17] * 60, noise=1)
    options = {"attribute_columns": ["timestamp"], "category_columns": "port", "ignore_columns": ["noise"]}
    training = through_csv(frame, tmp_path, **options, weight_column="Cost", edge_label_column="proto", directed=True)
    schema = Schema.infer(training)
    assert list(schema.conform(training).edges) == ["label", "port", "timestamp", "weight"]
    drop = schema.conform(through_csv(frame[:3], tmp_path))
    assert (contents(drop), drop.directed) == (contents(schema.conform(training)[0]), True)
    assert contents(Schema.infer(drop).conform(drop)) == contents(drop)


@pytest.mark.parametrize("option", ["weight_column", "class_column", "ignore_columns", "node_label_column"])
def test_training_refuses_an_option_that_names_nothing(option):
    with pytest.raises(InputError, match="names slip"):
        Schema.infer(read_graphs(edge_table(), **{option: "slip"}))


def test_a_column_keeps_its_training_type_whatever_a_drop_holds(tmp_path):
    schema = Schema.infer(through_csv(edge_table(code=["007", "200", "lost"] * 40, size=RNG.random(ROWS)), tmp_path))
    drop = "graph_id,source,target,size,code\ng,0,1,2.5,007\ng,1,2,3,200\nh,0,1,large,404\n"
    graphs = schema.conform(read_graphs(write(tmp_path / "drop.csv", drop)))
    assert graphs.edges["code"].tolist() == ["007", "200", "404"]
    assert graphs.edges["size"][:2].tolist() == [2.5, 3]
    assert graphs.sound.tolist() == [True, False]


def test_a_stray_word_in_training_rejects_its_graph_and_keeps_the_attribute(tmp_path):
    graphs = through_csv(edge_table(size=["oops", *RNG.random(ROWS - 1)]), tmp_path)
    assert np.flatnonzero(~Schema.infer(graphs).conform(graphs).sound).tolist() == [0]


@pytest.mark.parametrize(
    ("names", "labelled"),
    [(["web", "db", "cache"], True), (["web-1", "web-2", "db-1"], True), (["n0", "n1", "n2"], False)]
    + [(names, False) for names in (["node_1", "node_2", "node_3"], ["a", "b", "c"], [10, 11, 12])],
)
def test_recurring_words_are_labels(names, labelled):
    frame = edge_table(source=names * 40, target=(names[1:] + names[:1]) * 40)
    drop = Schema.infer(read_graphs(frame)).conform(read_graphs(frame[:1]))
    assert drop.nodes.to_dict("list") == ({"label": names[:2]} if labelled else {})


def test_names_that_do_not_recur_are_not_labels():
    frame = edge_table(source=[f"payer{n}" for n in range(ROWS)], target=[f"shop{n}" for n in range(ROWS)])
    assert Schema.infer(read_graphs(frame)).node_categories == {}


def test_unseen_labels_follow_the_vocabulary_and_are_sound():
    training = random_graphs(20, 0)
    schema = Schema.infer(read_graphs(training))
    training[1].nodes[0]["label"] = "new"
    graphs = schema.conform(read_graphs(training[:2]))
    assert graphs.nodes["label"].cat.categories.tolist() == ["0", "1", "2", "new"]
    assert graphs[1].nodes["label"].cat.codes[0] == 3
    assert graphs.sound.all()
    assert contents(schema.conform(graphs)) == contents(graphs)


def test_a_drop_without_the_trained_fields_is_refused():
    schema = Schema.infer(read_graphs(random_graphs(20, 0)))
    with pytest.raises(InputError, match="node label, node attribute_1, edge label, edge attribute_1"):
        schema.conform(read_graphs(nx.path_graph(3)))
    assert schema.conform(read_graphs([nx.path_graph(3), *random_graphs(1, 0)])).reasons.tolist() == [
        "its nodes have no label",
        "",
    ]
    with pytest.raises(InputError, match="trained on directed graphs"):
        Schema.infer(read_graphs(nx.DiGraph([(0, 1)]))).conform(read_graphs(nx.path_graph(2)))


def test_a_graph_without_edges_needs_no_edge_fields():
    lone = nx.Graph()
    lone.add_node(0, label=1, attribute_1=0.5)
    graphs = Schema.infer(read_graphs(random_graphs(20, 0))).conform(read_graphs(lone))
    assert (list(graphs.edges), graphs.sound.all()) == (["label", "attribute_1"], True)


def test_bad_weights_reject_their_graphs_but_signed_weights_are_attributes():
    graphs = conformed(edge_table(weight=[-1, 1, 1, np.inf, 1, 1] + [1] * (ROWS - 6)))
    assert [reason.split()[-1] for reason in graphs.reasons if reason] == ["negative", "number"]
    signed = conformed(edge_table(weight=[-1, 1] * 60))
    assert (list(signed.edges), signed.sound.all()) == (["signed_weight"], True)


def test_a_schema_survives_json_with_its_order():
    graphs = read_graphs(edge_table(label="x", a_kind="y", count=1, timestamp=1))
    schema = Schema.infer(graphs)
    again = Schema.from_dict(json.loads(json.dumps(schema.to_dict(), sort_keys=True)))
    assert again == schema
    assert list(again.conform(graphs).edges) == ["label", "a_kind", "weight"]
    with pytest.raises(InputError, match="later release"):
        Schema.from_dict(schema.to_dict() | {"version": 99})


def test_a_named_column_must_exist_but_a_remembered_one_gives_way_to_the_usual_name():
    with pytest.raises(InputError, match="has no caller column"):
        read_graphs(edge_table(), source_column="caller")
    renamed = edge_table().rename(columns={"source": "caller"})
    options = Schema.infer(read_graphs(renamed, source_column="caller")).options
    assert contents(read_graphs(renamed, **options)) == contents(read_graphs(edge_table(), **options))


def test_a_category_may_be_absent_from_a_drop_only_if_it_often_was_in_training():
    often, seldom = (Schema.infer(read_graphs(edge_table(kind=[None] * n + ["x"] * (ROWS - n)))) for n in (60, 1))
    assert often.conform(read_graphs(edge_table()[:1])).edges["kind"].tolist() == ["(none)"]
    with pytest.raises(InputError, match="edge kind"):
        seldom.conform(read_graphs(edge_table()))


def test_names_and_labels_stand_in_for_each_other_but_numbers_do_not():
    named = edge_table(source=["web", "db", "api"] * 40, target=["db", "api", "web"] * 40)
    labelled = edge_table(source_label=named["source"], target_label=named["target"])
    for training, drop in ((named, labelled), (labelled, named)):
        schema = Schema.infer(read_graphs(training))
        assert schema.conform(read_graphs(drop[:1])).nodes["label"].tolist() == ["web", "db"]
        with pytest.raises(InputError, match=r"lacks .* node label"):
            schema.conform(read_graphs(edge_table()))


def test_account_numbers_are_neither_labels_nor_attributes():
    numbers = RNG.integers(10**7, 10**8, (4, ROWS))
    table = pd.DataFrame(dict(zip(["From Account", "To Account", "account_no", "reference"], numbers, strict=True)))
    schema = Schema.infer(read_graphs(table.assign(graph_id=np.arange(ROWS) // 3, amount=RNG.lognormal(size=ROWS))))
    assert (list(schema.edge_attributes), schema.node_categories) == (["amount"], {})
    assert schema.ignored == {"account_no": "an id", "reference": "an id"}


def test_a_field_that_training_lacked_is_mentioned_once(monkeypatch):
    warned = []
    monkeypatch.setattr("lgkde.data.schema.log.warning", lambda _, fields: warned.append(fields))
    schema = Schema.infer(read_graphs(edge_table(unit_cost=0.5, timestamp=1)))
    for _ in range(2):
        schema.conform(read_graphs(edge_table(unitcost=0.5, timestamp=1, fee=2.5)))
    assert warned == ["fee"]


def test_a_widened_schema_gains_labels_but_no_fields():
    schema = Schema.infer(read_graphs(edge_table(label="call")))
    confirmed = schema.conform(read_graphs(edge_table(label="alarm", note="seen")))
    wider = schema.widened(confirmed)
    assert wider.edge_categories == {"label": ("alarm", "call")}
    assert set(wider.conform(confirmed).edges["label"].array.codes) == {0}


def test_parts_of_a_date_are_times_even_if_constant_in_training():
    schema = Schema.infer(read_graphs(edge_table(Year=2024, month="Jan", day_of_month=3, calls_per_day=2.5)))
    assert (list(schema.edge_attributes), schema.edge_categories) == (["calls_per_day"], {})
