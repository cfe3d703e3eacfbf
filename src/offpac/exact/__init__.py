"""Values, optimal control, gradients, occupancies and Markov chains."""
