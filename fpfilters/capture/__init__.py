"""The capture gate: the quality score, the defects of a print, and the fingers of a slap."""
