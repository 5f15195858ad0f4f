"""Quality features, feature selection, fuzzy c-means classification and the resulting assessment."""
