"""One module for each kind of data that becomes graphs."""
