"""From scores to decisions: p-values, the threshold, false discoveries and drift."""
