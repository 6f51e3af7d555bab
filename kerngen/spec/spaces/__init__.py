"""An algorithm's combinations of flag values, and a solver for those that are too many to try in turn."""
