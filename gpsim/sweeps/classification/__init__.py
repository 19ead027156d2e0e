"""The task of sweeping over classifiers: its plan, its trials, and its test of the best settings."""
