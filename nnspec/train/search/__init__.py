"""What a bare `train` tries, and how it chooses."""
