"""The tree estimators: scikit-learn's interface over growing, pruning and prediction."""
