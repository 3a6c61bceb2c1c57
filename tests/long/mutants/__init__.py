"""`make mutants`: breaks a copy of tbwatch in one place at a time, to show that the checks can fail."""
