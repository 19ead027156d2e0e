"""Every other layer builds on the errors, files, limits and progress of this one."""
