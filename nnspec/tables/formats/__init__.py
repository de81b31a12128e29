"""Files, Python objects and rows written in a spec -> a Table. Every failure is a SpecError."""
