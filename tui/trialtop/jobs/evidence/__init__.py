"""What the files of a trial that did not pass show, gathered for the rules in `analysis`."""
