"""One file for each encoding, which holds it as ENCODING. A clause's keyword is its file's name."""
