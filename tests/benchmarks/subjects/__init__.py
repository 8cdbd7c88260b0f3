"""One module for each subject. Any module here that has `ROWS` is measured."""
