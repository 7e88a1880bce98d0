"""Files and data frames into tables of cells."""
