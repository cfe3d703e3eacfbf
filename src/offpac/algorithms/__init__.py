"""Schedules, behaviors, critics, actors, regularizers and presets."""
