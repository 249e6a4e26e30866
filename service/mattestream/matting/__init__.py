"""One module or package for each value of the option `matte`, with a class `Source`."""
