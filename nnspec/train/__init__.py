"""A dataset -> a Run, which holds the trained model. Start reading at `trainer.py`."""
