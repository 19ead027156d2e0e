"""Parameter sweeps: experiment file → plan → trials → ranked results → test scores. See docs/sweeps.md."""
