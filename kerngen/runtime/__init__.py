"""Arguments -> plan -> launches: array views, selection and the registry."""
