"""The parts of a report: tables, learning curves, sections, and the page that holds them."""
