"""Why a graph got its score."""
