"""The decision page of `solve`, `fit` and `estimate`, for a reader who knows no RL.

`summary.py`, `picture.py` and `cases.py` reduce a model and its policies to a `Decision`, which
`record.py` defines and stores. `rendering.py` makes the page from that alone, with the geometry of
`shapes.py` and the wording in `templates/`. To show something new, give `Decision` a field with a
default, fill it in `summary.py`, and use it in a template.
"""
