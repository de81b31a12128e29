"""A dataset -> its Result: the gradient check, the training, the scores, the verdicts and advice."""
