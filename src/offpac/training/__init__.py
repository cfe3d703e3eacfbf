"""Learning by acting: `train` on a model or a live environment, and `Learner`."""
