"""The six scikit-learn estimators: parameters, tables in, and answers out."""
