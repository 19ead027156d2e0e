"""The names of the files in a run folder. See docs/formats.md."""

MODEL_FILE = "model.h5"
SETTINGS_FILE = "settings.yaml"
SPLIT_FILE = "split.csv"
PREDICTIONS_FILE = "predictions.csv"
HISTORY_FILE = "history.csv"
METRICS_FILE = "metrics.json"
