"""YAML -> Family -> Variant -> source. Needs no compiler and no device."""
