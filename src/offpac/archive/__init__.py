"""`Result` and `Results` as users get them, and saving them with their report."""
