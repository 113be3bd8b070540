"""Why a graph got its score: findings in plain words, suspect nodes and edges, and the nearest normal graphs."""

# What each of `Assessment.parts` measures.
SCORE_PARTS = {
    "graph": "distance from normal graphs",
    "nodes": "unfamiliar nodes",
    "contrast": "signs of an edit",
    "values": "an extreme value",
    "confirmed": "likeness to confirmed anomalies",
}
