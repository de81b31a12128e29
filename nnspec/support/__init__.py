"""What every stage uses: errors, findings, limits, the wording of numbers, the cache and safe saving."""
