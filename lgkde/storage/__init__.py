"""A model as a file, and the migrations that open files of earlier formats."""
