"""From whatever a user has to a model: the public `MDP`, and the choice of a reader."""
