"""What users record of their bearings: when each life began and ended, and whether it failed."""
