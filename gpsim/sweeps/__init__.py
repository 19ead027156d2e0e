"""Sweeps of any task: experiment → plan → trials → ranked results → test scores. See docs/sweeps.md."""
