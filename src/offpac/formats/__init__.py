"""One reader or writer for each format. `sources.py` chooses among them."""
