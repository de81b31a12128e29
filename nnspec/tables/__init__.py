"""Files and Python objects -> tables; a column's cells -> numbers or labels."""
