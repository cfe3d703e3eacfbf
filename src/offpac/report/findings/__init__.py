"""What the shipped studies conclude: figures and tables in place of a report's usual ones."""
