"""The scores that `expect` can name, in the order that tables show them, each with its heading in a report."""

METRICS = {
    "examples": "examples",
    "loss": "loss",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "sequence_accuracy": "sequence accuracy",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "quantisation_error": "quantisation error",
    "topographic_error": "topographic error",
    "units_used": "units used",
    "reconstruction_error": "reconstruction error",
    "stable": "stable",
}

# The scores that a sweep can rank by, in order of preference, with -1 where more is better.
RANKINGS = {"accuracy": -1, "rmse": 1, "loss": 1, "mae": 1, "r2": -1, "balanced_accuracy": -1, "auc": -1}
