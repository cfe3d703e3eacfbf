"""What offpac keeps on disk, and opens again in every later release."""
