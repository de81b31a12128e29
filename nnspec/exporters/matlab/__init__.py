"""A model -> Theta1, Theta2, ... in a .mat or .npz file."""
