"""Everything that ttig keeps on disk, apart from the examples themselves."""
