"""Quality-adaptive preprocessing, contextual filters and rendering."""
