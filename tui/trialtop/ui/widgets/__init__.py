"""Line API widgets. They draw snapshots, and send only the lines that changed."""
