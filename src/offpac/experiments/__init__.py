"""Experiment files, local and cluster execution, and the shipped studies."""
