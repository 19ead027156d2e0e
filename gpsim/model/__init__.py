"""A trained model: its leaves and decision rules, and classifying, explaining and searching with it."""
