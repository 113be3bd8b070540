"""Why a graph got its score: findings in plain words, suspect nodes and edges, and the nearest normal graphs."""
