"""Graphs in memory, and the fields that a model reads of them. Readers and the model both build on this."""
