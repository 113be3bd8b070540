"""Where rows and values come from: files, archives, downloads, delimited text and JSON."""
