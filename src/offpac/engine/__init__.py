"""The one compiled loop, and the binding of parts into it."""
