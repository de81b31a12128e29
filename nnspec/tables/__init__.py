"""Files -> tables; encodings, splits and scores."""
