"""One module for each thing that a person does. It decides; the front ends only ask and show."""
