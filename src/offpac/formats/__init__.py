"""One reader or writer for each format. `model_files.py` chooses among them."""
