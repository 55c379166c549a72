"""Where trials run, behind one interface. It takes the names of trials and images, and knows no job."""
