"""Files, figures, tables and progress bars."""
