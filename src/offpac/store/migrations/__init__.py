"""All that exists only to open what earlier releases stored, with a module for each format."""
