"""Advice for single decisions and short episodes: a small tree on doubly robust scores.

`covariates` says what was known before each action, and `scores` turns a stage's rows into the gain
of each action. `tree` learns a rule from those, `induction` does so from the last stage back, and
`interval` says how sure the gain is (Athey and Wager 2021).
"""
