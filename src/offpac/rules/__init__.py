"""Making, wording, storing and applying a `Rule`."""
