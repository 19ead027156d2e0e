"""Reports: HTML files that hold all they show, and so work offline."""
